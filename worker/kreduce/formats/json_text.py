"""Values as JSON."""

import json
import math
import re
import reprlib
from datetime import timedelta
from decimal import Decimal
from typing import Any

import msgspec

from kreduce.arrow.frames import check_no_labels_are_lost
from kreduce.arrow.pair_rows import advice_on_tables
from kreduce.core.foreign import builtin_scalar, list_of
from kreduce.core.nanoseconds import NanoTimedelta, split_nanoseconds, with_nanoseconds
from kreduce.model.activity import Activity
from kreduce.model.reasons import Reason, TaskError

ACTIVITY = Activity.WRITING


class _NoFormError(TypeError):
    def __init__(self, value: Any) -> None:
        super().__init__(f"{type(value).__name__} has no form in JSON")
        self.value = value


def as_json(value: Any, keep_nan: bool = False) -> bytes:
    """NaN is null and infinity an error, unless `keep_nan` asks for `NaN` and `Infinity`."""
    try:
        try:
            text = _encode(value)
        except UnicodeEncodeError:
            text = b""
        if not text or (b"null" in text and _has_odd_float(value, keep_nan)):
            builtins = _builtins(value)
            if not keep_nan:
                _check_is_finite(builtins, "")
            return _by_hand(builtins, keep_nan)
        return text
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        way_out = "yield strings, numbers, lists and dicts from the last step"
        if isinstance(error, _NoFormError):
            way_out = advice_on_tables(error.value) or way_out
        shown = " ".join(reprlib.repr(value).split())
        message = f"cannot write {shown:.80} to the output ({error}): {way_out}"
        raise TaskError(Reason.JOB_ERROR, message) from None


def _simplify(value: Any) -> Any:
    if value is None or isinstance(value, bool):  # as a dict's key
        return json.dumps(value)
    if type(builtin := builtin_scalar(value)) is not type(value):
        return builtin
    if hasattr(value, "tolist"):
        check_no_labels_are_lost(value)
        return list_of(value)
    if isinstance(value, timedelta) and not isinstance(value, NanoTimedelta):
        # pandas' own form of minus one second, P-1DT23H59M59S, is not ISO 8601.
        return with_nanoseconds(*split_nanoseconds(value))
    if hasattr(value, "isoformat"):  # times with nanoseconds
        return value.isoformat()
    for plain in (str, int, float):
        if isinstance(value, plain):
            return plain(value)
    raise _NoFormError(value)


_encode = msgspec.json.Encoder(enc_hook=_simplify, decimal_format="number").encode
_pack = msgspec.msgpack.Encoder(enc_hook=_simplify).encode
_INFINITY, _NOT_FINITE = (re.compile(b"\xcb[\x7f\xff]" + e) for e in (b"\xf0\0", b"[\xf0-\xff]"))


def _builtins(value: Any) -> Any:
    return msgspec.to_builtins(value, enc_hook=_simplify, builtin_types=[Decimal])


def _has_odd_float(value: Any, nan_counts: bool) -> bool:
    """May say so wrongly. MessagePack shows a float's bits, and is far quicker than a walk."""
    try:
        return bool((_NOT_FINITE if nan_counts else _INFINITY).search(_pack(value)))
    except (TypeError, OverflowError):
        return True


def _check_is_finite(value: Any, column: str) -> None:
    """A null would say that the value is missing."""
    if isinstance(value, float) and math.isinf(value):
        raise TaskError(
            Reason.JOB_ERROR,
            f"the column {column!r:.80} has {value}, which JSON cannot hold: replace it in the job,"
            " or write parquet (--output-format)",
        )
    if isinstance(value, dict):
        for name, item in value.items():
            _check_is_finite(item, column or str(name))
    for item in value if isinstance(value, list | tuple) else ():
        _check_is_finite(item, column)


def _by_hand(value: Any, keep_nan: bool) -> bytes:
    """Writes what msgspec cannot: NaN, and half a surrogate pair, which JSON can escape."""
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")
    if isinstance(value, float) and keep_nan and not math.isfinite(value):
        return json.dumps(value).encode()
    if isinstance(value, list | tuple):
        return b"[%b]" % b",".join([_by_hand(item, keep_nan) for item in value])
    if not isinstance(value, dict):
        return _encode(value)
    names = (key if isinstance(key, str) else _by_hand(key, True).decode() for key in value)
    members = (
        b"%b:%b" % (_by_hand(name, keep_nan), _by_hand(item, keep_nan))
        for name, item in zip(names, value.values(), strict=True)
    )
    return b"{%b}" % b",".join(members)
