"""Dates and times as people write them, such as `31.01.2025 9:30`, become those of ISO 8601."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

DAY_FIRST, MONTH_FIRST = "%d/%m/%Y", "%m/%d/%Y"  # the two ways to read a column

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_TIME = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(:(?P<second>\d\d)([.,](?P<places>\d+))?)?"
    r"\s?(?P<half>[ap]m)?\s?(?P<zone>z|utc|[-+]\d\d(:?\d\d)?)?"
)
_EITHER, *_CLEAR = (
    re.compile(rf"{date}((,?\s+|t){_TIME})?", re.IGNORECASE)
    for date in (
        r"(?P<first>\d\d?)(?P<between>[-/.]) ?(?P<next>\d\d?)(?P=between) ?(?P<year>\d{4})",
        r"(?P<year>\d{4})(?P<between>[-/.])(?P<month>\d\d?)(?P=between)(?P<day>\d\d?)",
        r"(?P<day>\d\d?)\.?[- ](?P<month>[a-z]{3,9})\.?,?[- ](?P<year>\d{4})",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
)
_ONLY_TIME = re.compile(_TIME, re.IGNORECASE)
_WITH_TIME = re.compile(rf"(?P<date>.{{1,40}}?)(,?\s+|t){_TIME}", re.IGNORECASE)


def ways_to_read(cells: Any) -> list[tuple[str, set[str]]]:
    """Each cell whose day and month could be swapped, with the orders in which it is a date."""
    found = []
    for cell in cells.unique().drop_null().to_pylist():
        if (parts := _EITHER.fullmatch(cell.strip())) and int(parts["first"]) != int(parts["next"]):
            months = {DAY_FIRST: int(parts["next"]), MONTH_FIRST: int(parts["first"])}
            found.append((cell, {order for order, month in months.items() if month <= 12}))
    return found


def order_of(format: str) -> str | None:
    """That of its day and month, if its year comes last: `%Y%m%d` tells nothing of `1.2.2025`."""
    day, month, year = (re.search(f"%-?[{letters}]", format) for letters in ("de", "mbB", "yY"))
    if not (day and month and year) or year.start() < max(day.start(), month.start()):
        return None
    return DAY_FIRST if day.start() < month.start() else MONTH_FIRST


def plain_dates(cells: Any, dtype: Any, order: str, format: str | None) -> Any:
    """Cells that do not match `format` are read in that `order`. One that is no date stays."""
    distinct, day_first = cells.unique().drop_null(), order == DAY_FIRST

    def plain(cell: str) -> str:
        cell = cell.strip()
        if format:
            with suppress(ValueError):
                return datetime.strptime(cell, format).isoformat(" ")
            # One format serves a file's dates and its timestamps.
            if "%H" not in format and "%I" not in format and (found := _WITH_TIME.fullmatch(cell)):
                with suppress(ValueError):
                    return f"{datetime.strptime(found['date'], format).date()} {_time(found)}"
        return _as_iso(cell, day_first)

    texts = list(map(plain, distinct.to_pylist()))
    if pa.types.is_date(dtype):
        texts = [re.sub(r" 00:00:00(\.0*)?$", "", text) for text in texts]
    return pa.array(texts, cells.type).take(pc.index_in(cells, distinct))


def _as_iso(cell: str, day_first: bool) -> str:
    if found := _EITHER.fullmatch(cell):
        day, month = found.group("first", "next") if day_first else found.group("next", "first")
    elif found := next(filter(None, (each.fullmatch(cell) for each in _CLEAR)), None):
        day, month = found["day"], str(_MONTH_NUMBERS.get(found["month"].lower(), found["month"]))
        if not month.isdigit():
            return cell
    else:
        return _time(found) if (found := _ONLY_TIME.fullmatch(cell)) else cell
    date = f"{found['year']}-{month:0>2}-{day:0>2}"
    return f"{date} {_time(found)}" if found["hour"] else date


def _time(found: re.Match[str]) -> str:
    hour = int(found["hour"])
    if found["half"] and hour <= 12:
        hour = hour % 12 + 12 * (found["half"].lower() == "pm")
    places = f".{found['places']}".rstrip(".0") if found["places"] else ""
    zone = (found["zone"] or "").upper().replace("UTC", "Z")
    return f"{hour:02}:{found['minute']}:{found['second'] or '00'}{places}{zone}"
