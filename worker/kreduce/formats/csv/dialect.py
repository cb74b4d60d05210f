"""How a CSV file delimits and quotes its cells, and so where its rows end."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from kreduce.formats.source import MAX_RECORD
from kreduce.formats.text import count_line_ends
from kreduce.model.spec import Quoting

csv.field_size_limit(MAX_RECORD)

# Runs of whole lines, each with the number of lines before it.
Blocks = Iterator[tuple[int, str]]

_ESCAPE = re.compile(r'\\([\\"])')
_KEPT_FOR_A_MESSAGE = 1 << 16


class OpenQuoteError(Exception):
    """A quoted cell runs over line ends, and does not end as a cell should."""

    def __init__(self, lines_before: int, row: bytearray) -> None:
        self.lines_before = lines_before
        self.text = row[:_KEPT_FOR_A_MESSAGE].decode(errors="replace")


class Dialect(NamedTuple):
    delimiter: str
    quoting: Quoting = "double"
    spaced: bool = False  # as typed by hand: `id, name, city`

    def reader(self, lines: Iterable[str]) -> Any:
        """A csv.reader, for text that has been through `with_doubled_quotes`."""
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_NONE if self.quoting == "none" else csv.QUOTE_MINIMAL,
            skipinitialspace=self.spaced,
            strict=True,
        )

    def with_doubled_quotes(self, rows: str) -> str:
        r"""The same rows and lines, with "" for Spark's \".

        The parsers' own escape options would not do: they drop the backslash of C:\dir, which
        Spark leaves as it is in a cell without quotes.
        """
        if self.quoting != "backslash" or "\\" not in rows:
            return rows
        return _grammar(self).escaped_cell.sub(_doubled, rows)

    def split(self, rows: str) -> list[str]:
        """The text of each row, with its line end."""
        if self.quoting == "none" or '"' not in rows:
            return list(lines_of(rows))
        return list(filter(None, _grammar(self).row.findall(rows)))

    def has_sound_quotes(self, rows: str) -> bool:
        """Whether each quoted cell is closed where it ends. For text with doubled quotes."""
        return bool(_grammar(self._replace(quoting="double")).sound_rows.fullmatch(rows))

    def cells(self, row: str) -> list[str] | None:
        """The cells of the text's first row, or None if its quotes are wrong."""
        if '"' not in row and not self.spaced and (line := row.rstrip("\r\n")).isprintable():
            return line.split(self.delimiter) if line else []
        try:
            return list(next(self.reader(lines_of(self.with_doubled_quotes(row))), ()))
        except csv.Error:
            return None

    def whole_rows(self, blocks: Blocks) -> Blocks:
        """The same text, cut only between rows. Raises OpenQuoteError."""
        grammar = _grammar(self)
        # A row whose quote is still open. As a str, one emoji would make it four times as large.
        held, held_size, held_before = bytearray(), 0, 0
        for before, block in blocks:
            if held:
                # With a quote before it, the block reads as the rest of the open cell.
                if grammar.text_after_quote.match(f'"{block}'):
                    raise OpenQuoteError(held_before, held)
                end = max(0, grammar.rows.match(f'"{block}').end() - 1)
            elif self.quoting != "none" and '"' in block:
                # To look at the quotes alone is several times as fast, and mostly enough.
                is_usual = self.quoting == "double" and not self.spaced
                is_whole = is_usual and grammar.sound_rows.fullmatch(block)
                end = len(block) if is_whole else grammar.rows.match(block).end()
            else:
                end = len(block)
            if end:
                rows = _decode(held) + block[:end]
                first, held, held_size = held_before if held else before, bytearray(), 0
                yield first, rows
            if end < len(block):
                if not held:
                    held_before = before + count_line_ends(block[:end])
                held += block[end:].encode(errors="surrogatepass")
                held_size += len(block) - end
                if held_size > MAX_RECORD + len(block):
                    raise OpenQuoteError(held_before, held)
        if re.search(rb"[\r\n][^\r\n]", held) or (held and self.quoting == "backslash"):
            raise OpenQuoteError(held_before, held)
        if held:  # the file's last line, which the csv module finds to be one bad row
            yield held_before, _decode(held)


def quote_problem(row: str, dialect: Dialect, width: int | None) -> str | None:
    """For text whose first row cannot be read: the quoting that would give it `width` cells."""
    if '"' not in row:
        return None
    line = lines_of(row).readline()

    def fits(cells: list[str] | None) -> bool:
        return cells is not None and width in (None, len(cells))

    if dialect.quoting == "double" and fits(dialect._replace(quoting="backslash").cells(row)):
        return 'a quote is written as \\", as by Spark: set input.quoting (--quoting) to backslash'
    if dialect.quoting == "backslash" and fits(dialect._replace(quoting="double").cells(row)):
        return "a cell ends with a backslash that escapes nothing: leave input.quoting out"
    if dialect.quoting != "none" and fits(dialect._replace(quoting="none").cells(line)):
        return (
            "a cell starts with a quote, and does not end with one: if quotes are ordinary "
            "characters throughout the file, as in quoted speech, set input.quoting (--quoting) "
            "to none; if they enclose other cells, mend this row"
        )
    return None


def lines_of(text: str) -> io.StringIO:
    return io.StringIO(text, newline="")


def _decode(held: bytearray) -> str:
    return held.decode(errors="surrogatepass")


class _Grammar(NamedTuple):
    row: re.Pattern[str]  # or, after a quote that is never closed, all the rest
    rows: Any  # as many whole ones as there are, so its `match` is never None
    text_after_quote: re.Pattern[str]
    escaped_cell: re.Pattern[str]  # one in quotes, or one without that has a backslash
    sound_rows: re.Pattern[str]


@lru_cache
def _grammar(dialect: Dialect) -> _Grammar:
    """Ends a row where Python's csv module does, without the memory that its cells would take."""

    def any_number(pattern: str) -> str:
        # Before Python 3.11.5, `*+` may keep the text that its last, failed repeat had consumed.
        # A final choice that never matches makes it step back.
        return f"(?:{pattern}|(?!))*+"

    delimiter = re.escape(dialect.delimiter)
    plain = rf"[^{delimiter}\r\n]"
    opening = ' *+"' if dialect.spaced else '"'
    if dialect.quoting == "backslash":
        quoted = opening + any_number(r'[^"\\]++|\\.|""') + '"'
    else:
        quoted = opening + r'[^"]*+' + any_number(r'""[^"]*+') + '"'
    # After text that follows a closing quote, the csv module drops the rest of the line.
    stray_text = rf"{plain}[^\r\n]*+"
    cell = f"(?>{quoted}(?:{stray_text})?|(?!{opening}){plain}*+)"
    row = rf"{cell}{any_number(delimiter + cell)}(?:\r\n?|\n|\Z)"
    escaped = rf"({quoted})((?:{stray_text})?)|(?!{opening})[^{delimiter}\r\n\\]*+\\{plain}*+"
    patterns = f"{row}|.+", any_number(row), quoted + plain, f"(?<!{plain})(?:{escaped})"
    # A quote either opens a cell, or is an ordinary character inside one.
    sound = any_number(rf'[^"]++|(?<!{plain}){quoted}(?!{plain})|(?<={plain})"')
    return _Grammar(*(re.compile(pattern, re.DOTALL) for pattern in (*patterns, sound)))


def _doubled(cell: re.Match[str]) -> str:
    if cell[1]:
        return _ESCAPE.sub(lambda found: found[1].replace('"', '""'), cell[1]) + cell[2]
    if '\\"' in cell[0]:  # not Spark's, which would have quoted it, but Python's or MySQL's
        return '"' + _ESCAPE.sub(r"\1", cell[0]).replace('"', '""') + '"'
    return cell[0]
