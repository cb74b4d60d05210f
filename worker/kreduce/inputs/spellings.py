"""Settles how a file's column spells its numbers or dates: once, by the file's first sign.

Every piece of a file seeks that sign from the file's start, so no value depends on the split.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa

from kreduce.arrow import spelled_dates, spelled_numbers
from kreduce.arrow.conform import conform
from kreduce.arrow.declared import as_declared, parsed
from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.spelled_dates import DAY_FIRST, MONTH_FIRST
from kreduce.arrow.types import is_number, is_text, plain_layout
from kreduce.formats.source import Source, bad_input

_ROWS = 256  # that are judged at once
_KEPT_COLUMNS = 4096
_DECIMAL = "set input.decimal (--decimal) to . or ,"
_DATE_FORMAT = f"set input.dateFormat (--date-format) to {DAY_FIRST} or {MONTH_FIRST}"

# The sign may lie far into a file, and a process may get many of its pieces.
_settled: dict[tuple[object, ...], str] = {}


class Spellings:
    """Of one file's declared columns."""

    def __init__(
        self,
        source: Source,
        declared: Mapping[str, Any],
        from_the_start: Callable[[], Iterator[Any]],
        may_have_decimal_commas: Callable[[], bool],
    ) -> None:
        """`from_the_start` gives the file's batches."""
        self._source = source
        self._declared = declared
        self._from_the_start = from_the_start
        self._may_have_decimal_commas = may_have_decimal_commas

    def typed(self, name: str, array: Any) -> Any:
        """A column as its declared type. Raises MisfitError."""
        dtype = self._declared[name]
        if not (_is_spelled(dtype) and is_text(plain_layout(array.type))):
            return as_declared(array, dtype)
        cells = conform(array, plain_layout(array.type))
        return self._numbers(name, cells) if is_number(dtype) else self._dates(name, cells)

    def _numbers(self, name: str, cells: Any) -> Any:
        dtype, given = self._declared[name], self._source.options.decimal
        mark = given or (self._way(name) if spelled_numbers.has_marks(cells) else ".")
        if mark == ".":
            with suppress(pa.ArrowException):
                return parsed(cells, dtype)
        try:
            plain = spelled_numbers.plain_numbers(cells, mark, pa.types.is_integer(dtype))
        except MisfitError:
            self._check_is_one_way(name, cells, given)
            raise
        return as_declared(plain, dtype)

    def _dates(self, name: str, cells: Any) -> Any:
        dtype, given = self._declared[name], self._source.options.date_format
        if not given:
            with suppress(pa.ArrowException):
                return parsed(cells, dtype)
        order = given or (self._way(name) if spelled_dates.ways_to_read(cells) else DAY_FIRST)
        try:
            return as_declared(spelled_dates.plain_dates(cells, dtype, order, bool(given)), dtype)
        except MisfitError as error:
            self._check_is_one_way(name, cells, given)
            hint = "input.dateFormat (--date-format) takes any format of strptime"
            if "zone offset" in error.problem:
                hint = "a timestamp's type must have a zone if its text has one, and only then"
            raise MisfitError(f"{error.problem}; {hint}") from None

    def _check_is_one_way(self, name: str, cells: Any, given: str | None) -> None:
        """To skip such a cell would keep others that may be spelled as it is."""
        for cell, ways in () if given else self._ways_to_read(name, cells):
            if ways and self._way(name) not in ways:
                raise self._unsettled(name, f"spells {cell!r:.40} otherwise than its first rows")

    def _way(self, name: str) -> str:
        piece, declared = self._source.piece, str(self._declared)
        key = piece.name, piece.size, piece.version, repr(self._source.options), declared, name
        if key not in _settled:
            if len(_settled) > _KEPT_COLUMNS:
                _settled.clear()
            _settled[key] = self._settle(name)
        return _settled[key]

    def _settle(self, name: str) -> str:
        """By the column's own cells, or else by those of the other columns of its kind."""
        dtype, doubtful = self._declared[name], ""
        kin = [
            other
            for other, each in self._declared.items()
            if other != name and _is_spelled(each) and is_number(each) == is_number(dtype)
        ]
        of_kin: dict[str, str] = {}
        for rows in self._slices():
            found = self._ways_to_read(name, _text_of(rows, name))
            if way := _first_clear(found):
                return way
            for other in (other for other in kin if other not in of_kin):
                if way := _first_clear(self._ways_to_read(other, _text_of(rows, other))):
                    of_kin[other] = way
            if not doubtful and (doubtful := next((cell for cell, ways in found if ways), "")):
                usual = self._usual_way(dtype, doubtful, _text_of(rows, name))
                if usual and set(of_kin.values()) <= {usual}:
                    return usual
        if len(set(of_kin.values())) == 1:
            return of_kin.popitem()[1]
        if not doubtful:
            return "." if is_number(dtype) else DAY_FIRST
        raise self._unsettled(name, f"has {doubtful!r:.40}, which can be read in two ways")

    def _usual_way(self, dtype: Any, cell: str, column: Any) -> str | None:
        """Where hardly anyone means the other. A later cell that does is refused."""
        if not is_number(dtype):
            return DAY_FIRST if "." in cell[:3] else None
        if "." in cell and not (
            spelled_numbers.suggests_thousands(column) or self._may_have_decimal_commas()
        ):
            return "."
        if pa.types.is_integer(dtype) and not cell.endswith("000"):  # or it would not be whole
            return "," if "." in cell else "."
        return None

    def _slices(self) -> Iterator[Any]:
        for batch in self._from_the_start():
            yield from (batch.slice(start, _ROWS) for start in range(0, len(batch), _ROWS))

    def _ways_to_read(self, name: str, cells: Any) -> list[tuple[str, set[str]]]:
        if is_number(self._declared[name]):
            return spelled_numbers.ways_to_read(cells)
        return spelled_dates.ways_to_read(cells)

    def _unsettled(self, name: str, problem: str) -> Exception:
        way_out = _DECIMAL if is_number(self._declared[name]) else _DATE_FORMAT
        return bad_input(self._source.name, f"the column {name!r} {problem}: {way_out}")


def _is_spelled(dtype: Any) -> bool:
    kinds = is_number, pa.types.is_date, pa.types.is_time, pa.types.is_timestamp
    return any(is_kind(dtype) for is_kind in kinds)


def _text_of(rows: Any, name: str) -> Any:
    is_present = name in rows.schema.names and is_text(plain_layout(rows[name].type))
    return conform(rows[name], pa.string()) if is_present else pa.array([], pa.string())


def _first_clear(found: list[tuple[str, set[str]]]) -> str | None:
    return next((min(ways) for _, ways in found if len(ways) == 1), None)
