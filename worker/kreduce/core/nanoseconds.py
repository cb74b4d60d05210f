"""Datetimes, times and timedeltas that keep nanoseconds, which Python's own would cut off.

Kept intermediate files name `with_nanoseconds` in their pickles, so it must stay where it is.
"""

import operator
from collections.abc import Callable
from datetime import datetime, time, timedelta
from typing import Any


def split_nanoseconds(value: Any) -> tuple[Any, int]:
    """A datetime, time or timedelta of any subclass as the built-in type, and 0 to 999."""
    if isinstance(value, datetime):
        coarse = datetime.combine(datetime.date(value), datetime.timetz(value))
        return coarse, getattr(value, "nanosecond", 0)
    if isinstance(value, time):
        return _as_time(time, value), getattr(value, "nanosecond", 0)
    # pandas gives a Timedelta's attribute the plural.
    nanoseconds = getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0)
    return timedelta(value.days, value.seconds, value.microseconds), nanoseconds


def with_nanoseconds(coarse: Any, nanoseconds: int) -> Any:
    """The reverse. With 0, the value stays of its built-in type."""
    if not nanoseconds:
        return coarse
    fine: Any
    if isinstance(coarse, datetime):
        fine = NanoDatetime.combine(coarse.date(), coarse.timetz())
    elif isinstance(coarse, time):
        fine = _as_time(NanoTime, coarse)
    else:
        fine = NanoTimedelta(coarse.days, coarse.seconds, coarse.microseconds)
    fine.nanosecond = nanoseconds
    return fine


def _as_time(kind: type[time], old: time) -> time:
    return kind(old.hour, old.minute, old.second, old.microsecond, old.tzinfo, fold=old.fold)


def _comparison(compare: Callable[[Any, Any], bool]) -> Any:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, datetime | time | timedelta):
            return NotImplemented
        return compare(split_nanoseconds(self), split_nanoseconds(other))

    return method


def _arithmetic(combine: Callable[[Any, Any], Any]) -> Any:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, datetime | timedelta):
            return NotImplemented
        coarse, fine = map(combine, split_nanoseconds(self), split_nanoseconds(other))
        carry, nanoseconds = divmod(fine, 1000)
        return with_nanoseconds(coarse + timedelta(microseconds=carry), nanoseconds)

    return method


class _Nanoseconds:
    nanosecond = 0

    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __add__ = __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(lambda a, b: b - a)

    def __hash__(self) -> int:
        return hash(split_nanoseconds(self)[0])

    def __reduce_ex__(self, _protocol: object) -> tuple[Any, ...]:
        return with_nanoseconds, split_nanoseconds(self)

    def __repr__(self) -> str:
        return f"<{split_nanoseconds(self)[0]!r} and {self.nanosecond} ns>"


class _Clock(_Nanoseconds):
    def isoformat(self, *args: Any, **options: Any) -> str:
        coarse = split_nanoseconds(self)[0]
        if "timespec" in options or len(args) > isinstance(self, datetime):
            return str(coarse.isoformat(*args, **options))
        text = coarse.isoformat(*args, **options, timespec="microseconds")
        whole, _, rest = text.rpartition(".")
        return f"{whole}.{rest[:6]}{self.nanosecond:03}{rest[6:]}"

    def replace(self, *args: Any, **fields: Any) -> Any:
        """Setting `microsecond` sets all of the second's fraction."""
        coarse = split_nanoseconds(self)[0].replace(*args, **fields)
        return with_nanoseconds(coarse, 0 if "microsecond" in fields else self.nanosecond)


class NanoDatetime(_Clock, datetime):
    def astimezone(self, tz: Any = None) -> Any:
        return with_nanoseconds(split_nanoseconds(self)[0].astimezone(tz), self.nanosecond)


class NanoTime(_Clock, time):
    pass


class NanoTimedelta(_Nanoseconds, timedelta):
    def __neg__(self) -> Any:
        return timedelta() - self

    def __abs__(self) -> Any:
        return -self if self.days < 0 else self

    def __bool__(self) -> bool:
        return any(split_nanoseconds(self))

    def isoformat(self) -> str:
        size = abs(self)
        coarse, nanoseconds = split_nanoseconds(size)
        seconds = f"{coarse.seconds}.{coarse.microseconds:06}{nanoseconds:03}"
        return f"{'' if size is self else '-'}P{coarse.days}DT{seconds}S"

    __str__ = isoformat
