"""The scalars of NumPy and pandas as Python's own, without importing either."""

import sys
from datetime import datetime, timedelta
from typing import Any

from kreduce.core.nanoseconds import with_nanoseconds


def builtin_scalar(value: Any) -> Any:
    """The same value, and None for a missing one. Anything else is returned as it is."""
    pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
    if pandas and (value is pandas.NaT or value is pandas.NA):
        return None
    if not (numpy and isinstance(value, numpy.generic)):
        return value
    item = value.item()
    if value.dtype.kind not in "mM" or not isinstance(item, int):
        return item
    # NumPy gives a bare count for a time that Python's types cannot hold.
    unit, step = numpy.datetime_data(value.dtype)
    if unit != "ns":
        return value
    microseconds, nanoseconds = divmod(item * step, 1000)
    zero = datetime(1970, 1, 1) if value.dtype.kind == "M" else timedelta()
    return with_nanoseconds(zero + timedelta(microseconds=microseconds), nanoseconds)


def list_of(array: Any) -> Any:
    """As `tolist`, which would make bare counts of NumPy's times with nanoseconds."""
    if getattr(getattr(array, "dtype", None), "kind", None) not in ("m", "M"):
        return array.tolist()
    if not array.ndim:
        raise TypeError(f"Python has no form for {array!r}")
    return list(array)
