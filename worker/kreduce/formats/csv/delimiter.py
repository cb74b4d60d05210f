"""Which character separates the cells of a CSV file that was given no delimiter."""

from collections import Counter
from itertools import groupby, islice

from kreduce.formats.csv.dialect import Dialect
from kreduce.formats.csv.top import Row, top_rows
from kreduce.formats.source import Source, bad_input

_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", "\x01": "Hive's Ctrl-A"}
_ROWS_TO_COMPARE = 100


def find_delimiter(source: Source, usual: Dialect, skipped: int, top: list[Row]) -> str:
    """The one that makes the longest table. `top` is read with that of the file's extension."""
    present = [each for each in _NAMES if any(each in row.text for row in top)]
    others = [each for each in present if each != usual.delimiter]
    is_table = len({len(row.cells) for row in top}) == 1 and len(top[0].cells) > 1
    # Tabs are hardly ever text, and a header hardly ever has a second kind of delimiter.
    if not others or (is_table and (usual.delimiter == "\t" or not {*others} & {*top[0].text})):
        return usual.delimiter
    fits = {}
    for each in present:
        rows = top_rows(source, usual._replace(delimiter=each), skipped)
        if fit := _fit([len(row.cells) for row in islice(rows, _ROWS_TO_COMPARE)]):
            fits[each] = fit
    best, *tied = [each for each in fits if fits[each] == max(fits.values())] or [usual.delimiter]
    if tied:
        raise bad_input(
            source.name,
            f"the cells may be separated by {_NAMES[best]} or by {_NAMES[tied[0]]}: set "
            f"input.delimiter ({as_flag(best)}), or {as_flag(tied[0])}",
        )
    return best


def as_flag(delimiter: str) -> str:
    """As a shell takes it."""
    return "--delimiter " + (r"$'\x01'" if delimiter == "\x01" else repr(delimiter))


def _fit(lengths: list[int]) -> tuple[int, ...]:
    """How well a delimiter fits, by each row's number of cells. Empty if it is only text."""
    cut = [length for length in lengths if length > 1]
    if not cut:
        return ()
    runs = [list(run) for is_cut, run in groupby(lengths, lambda length: length > 1) if is_cut]
    length, alike = Counter(cut).most_common(1)[0]
    ends_the_top = lengths[-2:] == [length] * 2  # as below a long title
    if not (lengths[0] > 1 or 2 * len(cut) > len(lengths) or ends_the_top):
        return ()
    return max(map(len, runs)), len(cut), alike, length
