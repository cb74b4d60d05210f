"""Settles how a file's column spells its numbers or dates: once, by the file's first sign.

Every piece of a file seeks that sign from the file's start, so no value depends on the split.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import pyarrow as pa

from kreduce.arrow import spelled_dates, spelled_numbers
from kreduce.arrow.conform import conform
from kreduce.arrow.declared import as_declared, parsed
from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.spelled_dates import DAY_FIRST, MONTH_FIRST
from kreduce.arrow.types import is_number, is_text, plain_layout
from kreduce.formats.source import Source, bad_input
from kreduce.inputs.signs import Signs, ways_to_read

_KEPT_FILES = 256
_DECIMAL = "set input.decimal (--decimal) to . or ,"
_DATE_FORMAT = f"set input.dateFormat (--date-format) to {DAY_FIRST} or {MONTH_FIRST}"

# The sign may lie far into a file, and a process may get many of its pieces.
_settled: dict[tuple[object, ...], dict[str, str]] = {}


class Spellings:
    """Of one file's declared columns."""

    def __init__(
        self,
        source: Source,
        declared: Mapping[str, Any],
        from_the_start: Iterator[Any],
        may_have_decimal_commas: Callable[[], bool],
    ) -> None:
        """`from_the_start` gives the file's batches, and is read only as far as needed."""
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
        stated = spelled_dates.order_of(given) if given else None
        order = stated or (self._way(name) if spelled_dates.ways_to_read(cells) else DAY_FIRST)
        try:
            return as_declared(spelled_dates.plain_dates(cells, dtype, order, given), dtype)
        except MisfitError as error:
            self._check_is_one_way(name, cells, stated)
            hint = "input.dateFormat (--date-format) takes any format of strptime"
            if "zone offset" in error.problem:
                hint = "a timestamp's type must have a zone if its text has one, and only then"
            raise MisfitError(f"{error.problem}; {hint}") from None

    def _check_is_one_way(self, name: str, cells: Any, given: str | None) -> None:
        """To skip such a cell would keep others that may be spelled as it is."""
        for cell, ways in () if given else ways_to_read(cells, self._declared[name]):
            if ways and self._way(name) not in ways:
                raise self._unsettled(name, f"spells {cell!r:.40} otherwise than its first rows")

    def _way(self, name: str) -> str:
        if name not in self._ways:
            self._ways[name] = self._settle(name)
        return self._ways[name]

    @cached_property
    def _ways(self) -> dict[str, str]:
        piece, options = self._source.piece, self._source.options
        if len(_settled) > _KEPT_FILES:
            _settled.clear()
        key = piece.name, piece.size, piece.version, repr(options), str(self._declared)
        return _settled.setdefault(key, {})

    @cached_property
    def _signs(self) -> Signs:
        dtypes = {name: dtype for name, dtype in self._declared.items() if _is_spelled(dtype)}
        return Signs(dtypes, self._from_the_start, self._may_have_decimal_commas)

    def _settle(self, name: str) -> str:
        """By the column's own cells, or else by those of the other columns of its kind."""
        column = self._signs.columns[name]
        self._signs.read_until(lambda: column.assumed or column.proven)
        if column.assumed:
            return column.assumed
        kin = self._signs.kin_of(column)
        if column.proven:
            against = [each for each in kin if each.assumed not in (None, column.proven)]
            self._signs.read_until(lambda: all(each.proven for each in against))
            for other in (each for each in against if each.proven != each.assumed):
                problem = f"has {other.doubtful!r:.40}, which a later row of {name!r} puts in doubt"
                raise self._unsettled(other.name, problem)
            return column.proven
        if len(ways := {each.proven for each in kin if each.proven}) == 1:
            return ways.pop()
        if not column.doubtful:
            return "." if is_number(column.dtype) else DAY_FIRST
        raise self._unsettled(name, f"has {column.doubtful!r:.40}, which can be read in two ways")

    def _unsettled(self, name: str, problem: str) -> Exception:
        way_out = _DECIMAL if is_number(self._declared[name]) else _DATE_FORMAT
        return bad_input(self._source.name, f"the column {name!r} {problem}: {way_out}")


def _is_spelled(dtype: Any) -> bool:
    kinds = is_number, pa.types.is_date, pa.types.is_time, pa.types.is_timestamp
    return any(is_kind(dtype) for is_kind in kinds)
