"""The format `csv`: a header row, then rows of strings. Python's csv module does the parsing."""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

from kreduce.formats.compression import extension_of
from kreduce.formats.source import MAX_RECORD, Batch, Piece, Source, bad_input, refuse
from kreduce.formats.text import BATCH_SIZE, BLOCK_SIZE, MARK, Text
from kreduce.spec import Input
from kreduce.storage import storage_at

csv.field_size_limit(MAX_RECORD)

_DELIMITERS = {";": "semicolons", "\t": "tabs", "|": "bars", ",": "commas"}
_MOST_TITLE_ROWS = 20
_TITLE = (
    "the first row must be the header: remove a title above it, "
    "or read the file with a splitter or with input.format (--input-format) lines"
)


class Table:
    """One piece of a CSV file. The header is read from the file's start, wherever the piece is."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.spaced = False
        tabs = extension_of(source.name) == ".tsv"
        self.delimiter = source.options.delimiter or ("\t" if tabs else ",")
        names, self.header_lines = self._read_header()
        # As typed by hand: `id, name, city`.
        self.spaced = len(names) > 1 and all(name.startswith(" ") for name in names[1:])
        if self.spaced:
            names, self.header_lines = self._read_header()
        self.names = [name.strip() for name in names]
        self.text = Text(source, newline="")

    def reader(self, lines: Iterable[str]) -> Any:
        return csv.reader(
            lines, delimiter=self.delimiter, skipinitialspace=self.spaced, strict=True
        )

    def whole_rows(self, block: str, next_line: Callable[[], str]) -> str:
        """A block of lines, with as many more as its last row needs."""
        if '"' not in block:
            return block
        lines = io.StringIO(block, newline="").readlines()
        more = io.StringIO(newline="")

        def further() -> Iterator[str]:
            while more.tell() < MAX_RECORD and (line := next_line()):
                more.write(line)
                yield line

        reader = self.reader(chain(lines, further()))
        while reader.line_num < len(lines):
            with suppress(csv.Error):  # whoever parses the block reports it
                for _ in reader:
                    if reader.line_num >= len(lines):
                        break
        return block + more.getvalue()

    def blocks(self, size: int) -> Iterator[tuple[int, str]]:
        """Runs of whole rows, each with the number of lines before it in the piece."""
        header = 0 if self._source.piece.start else self.header_lines
        for before, block in self.text.blocks(size) if self.names else ():
            block = self.whole_rows(block, self.text.next_line)
            if before < header:
                lines = io.StringIO(block, newline="")
                before += len(list(islice(lines, header - before)))
                block = lines.read()
            if block:
                yield before, block

    def parse(self, before: int, block: str) -> Batch:
        names, width, marked = self.names, len(self.names), MARK in block
        lines = io.StringIO(block, newline="").readlines()
        reader = self.reader(lines)
        rows, starts = [], []
        start = 0
        while start < len(lines):
            try:
                for cells in reader:
                    if (len(cells) == width and not marked and cells[0].strip()) or self._is_row(
                        cells, before + start, "".join(lines[start : reader.line_num])
                    ):
                        rows.append(dict(zip(names, cells)))  # noqa: B905
                        starts.append(start)
                    start = reader.line_num
            except csv.Error as error:
                problem = f"a quote is not closed, or text follows it ({error}): mend the file"
                bad = bad_input(self.text.place(before + start), problem)
                if reader.line_num > start + 1:  # nobody can tell how many rows that is
                    raise bad from None
                self._source.skip(bad, lines[start].rstrip("\r\n"))
                start = reader.line_num
        return Batch(self._source.name, rows, lambda index: self.text.place(before, starts[index]))

    def _is_row(self, cells: list[str], number: int, text: str) -> bool:
        width = len(self.names)
        if _is_blank(cells):
            return False
        if MARK in text:
            self._source.skip(*self.text.undecodable(text.rstrip("\r\n"), number))
            return False
        if len(cells) >= width and _is_blank(cells[width:]):
            return True
        problem = (
            f"the row has {len(cells)} cells and the header {width}: check its quotes, "
            "input.delimiter, and that no title stands above the header, "
            "or allow bad rows with maxBadRecords"
        )
        self._source.skip(bad_input(self.text.place(number), problem), text.rstrip("\r\n"))
        return False

    def _read_header(self) -> tuple[list[str], int]:
        """The names, and the number of lines up to their end."""
        piece = self._source.piece
        text = Text(replace(self._source, piece=piece._replace(start=0, end=piece.size)), "")
        lines: list[str] = []

        def feed() -> Iterator[str]:
            for _, block in text.blocks(4096):
                for line in io.StringIO(block, newline=""):
                    lines.append(line)
                    yield line

        reader = self.reader(feed())
        rows = (_trimmed(cells) for cells in reader if not _is_blank(cells))
        try:
            names = next(rows, [])
        except csv.Error as error:
            self._check_delimiter(lines[-1], text.place(len(lines) - 1))
            raise bad_input(text.place(0), f"cannot read the header ({error}): {_TITLE}") from None
        if not names:
            return [], 0
        count, place = len(lines), text.place(len(lines) - 1)
        if MARK in (header := "".join(lines)):
            raise text.undecodable(header, 0)[0]
        if lines[-1].lower().startswith("sep=") and len(lines[-1].strip("\r\n")) == 5:
            problem = "remove this line, and give its separator as input.delimiter (--delimiter)"
            raise bad_input(place, f"{lines[-1].strip()} is not a header: {problem}")
        self._check_delimiter(lines[-1], place)
        if len(names) == 1:
            with suppress(csv.Error):
                for below in islice(rows, _MOST_TITLE_ROWS):
                    self._check_delimiter(lines[-1], text.place(len(lines) - 1))
                    if len(below) > 1:
                        problem = f"{names[0]!r:.60} stands alone above a row of {len(below)} cells"
                        raise bad_input(place, f"{problem}: {_TITLE}")
        name, uses = Counter(map(str.strip, names)).most_common(1)[0]
        if uses > 1:
            problem = f"{uses} columns are called {name!r:.60}, and each needs a name of its own"
            raise bad_input(place, f"{problem}; {_TITLE}")
        return names, count

    def _check_delimiter(self, line: str, place: str) -> None:
        unquoted = "".join(line.split('"')[::2])
        likeliest = max((self.delimiter, *_DELIMITERS), key=unquoted.count)
        if likeliest != self.delimiter and not self._source.options.delimiter:
            raise bad_input(
                place,
                f"the cells seem to be separated by {_DELIMITERS[likeliest]}, not "
                f"{_DELIMITERS[self.delimiter]}: say which with input.delimiter "
                f"(--delimiter {likeliest!r})",
            )


def read_rows(source: Source) -> Iterator[Batch]:
    table = Table(source)
    for before, block in table.blocks(BATCH_SIZE):
        if (batch := table.parse(before, block)).values:
            yield batch


def row_borders(
    path: str, file: Piece, options: Input, size: int, advance: Callable[[], None]
) -> list[int]:
    """Offsets about `size` apart at which rows start, with the file's start and end.

    A line end may lie inside quotes, and only reading from the start tells.
    """
    storage, borders = storage_at(path), [0]
    with storage.open(path) as content:
        table = Table(Source(file, content, options, refuse, partial(storage.read, path)))
        content.seek(0)
        position = content.seek(3 if content.read(3) == codecs.BOM_UTF8 else 0)
        # In Latin-1 a character is a byte, and quotes and line ends are themselves.
        text = io.TextIOWrapper(content, "latin-1", newline="")
        next_line = partial(text.readline, MAX_RECORD)
        position += sum(len(next_line()) for _ in range(table.header_lines))
        while table.names and table.delimiter.isascii():
            wanted = max(1, min(BLOCK_SIZE, borders[-1] + size - position))
            block = table.whole_rows(text.read(wanted) + next_line(), next_line)
            position += len(block)
            advance()
            if position >= file.size or not block.endswith(("\n", "\r")):
                break
            if position >= borders[-1] + size:
                borders.append(position)
    return [*borders, file.size]


def _is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty columns that spreadsheets leave at the right."""
    while not cells[-1].strip():
        cells.pop()
    return cells
