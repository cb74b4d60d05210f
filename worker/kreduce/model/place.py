"""Where a record lies in its file."""

from collections.abc import Callable
from typing import Self


class Place(str):
    """A text such as `a.txt, line 12`, which keeps its parts for code that needs them."""

    file: str
    unit: str  # line, row or record
    number: int  # from 1
    after: str  # where the count begins, if not at the file's start

    def __new__(cls, file: str, unit: str, number: int, after: str = "") -> Self:
        self = super().__new__(cls, f"{file}, {unit} {number}{after}")
        self.file, self.unit, self.number, self.after = file, unit, number, after
        return self

    def __getnewargs__(self) -> tuple[str, str, int, str]:  # type: ignore[override]
        return self.file, self.unit, self.number, self.after


def row_places(file: str, before: int = 0) -> Callable[[int], str]:
    """The places of a batch's rows, by their indexes. `before` rows lie before the batch."""
    return lambda row: Place(file, "row", before + row + 1)


def number_of(place: str) -> int:
    """The number of a record, or 0 for a place that is a whole file."""
    return place.number if isinstance(place, Place) else 0


def stretch(first: str, last: str) -> str:
    """The place of all records from one to another: `a.txt, lines 3 to 9`."""
    if not isinstance(first, Place) or number_of(last) in (0, first.number):
        return first
    return f"{first.file}, {first.unit}s {first.number} to {number_of(last)}{first.after}"
