"""Fills in `{{date}}` and `{{date-N}}`, in a job's paths and params."""

import copy
import datetime
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from kreduce.model.paths import DATE_PLACEHOLDER, without_query
from kreduce_client.errors import UsageError
from kreduce_client.options import Options

DEFAULT_ZONE = "UTC"
# Braces around a comma or a range are a glob's. The last choices are `{{date}` and `{date}}`.
_CANDIDATE = re.compile(
    r"\{\{(?![^{}]*\.\.)[^{},]*\}\}|\{\{ *date[-0-9 ]*\}(?![^{}]*[,}])|(?<!\{)\{date[-0-9 ]*\}\}"
)
_ESCAPABLE = re.compile(rf"(\\?)({_CANDIDATE.pattern})")
_OTHER_WORDS = ("ds", "day", "today", "yesterday")


def day_of(options: Options) -> datetime.date:
    """The day that `{{date}}` stands for in a job which starts now."""
    today = day_at(datetime.datetime.now(datetime.UTC), options.get("time_zone") or DEFAULT_ZONE)
    if (given := options.get("date")) is None:
        return today
    if isinstance(given, datetime.date):
        return datetime.date(given.year, given.month, given.day)
    if re.fullmatch(r"\d{4}-\d\d-\d\d", str(given)):
        with suppress(ValueError):
            return datetime.date.fromisoformat(given)
    raise UsageError(f"--date {given} is not a day: write it as 2026-01-05")


def day_at(moment: datetime.datetime, zone: str) -> datetime.date:
    if zone == DEFAULT_ZONE:
        return moment.astimezone(datetime.UTC).date()
    from zoneinfo import ZoneInfo

    try:
        return moment.astimezone(ZoneInfo(str(zone))).date()
    except (KeyError, OSError, ValueError):
        raise UsageError(f"--time-zone {zone} is not a zone's name, such as Europe/Oslo") from None


def with_day(fields: dict[str, Any], day: datetime.date) -> dict[str, Any]:
    """A copy of a spec's fields. Those of a wrong type are left for `to_spec` to refuse."""
    fields = copy.deepcopy(fields)
    for holder, key in _paths(fields):
        if isinstance(path := holder[key], str):
            holder[key] = _fill_path(path, day)
    params = _mapping(fields.get("params"))
    params |= {k: _fill_param(k, text, day) for k, text in params.items() if isinstance(text, str)}
    return fields


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _paths(fields: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    """Each path, as what holds it and its key there."""
    for input in (fields.get("input"), *_mapping(fields.get("inputs")).values()):
        if isinstance(paths := _mapping(input).get("paths"), list):
            yield from ((paths, index) for index in range(len(paths)))
    single = (fields.get("output"), "path"), (fields.get("storage"), "scratch"), (fields, "cache")
    yield from ((holder, key) for holder, key in single if key in _mapping(holder))


def _fill_path(path: str, day: datetime.date) -> str:
    def fill(found: re.Match[str]) -> str:
        if not (text := _spell(found[0], day)):
            raise _misspelt(without_query(path), found[0])
        return text

    return _CANDIDATE.sub(fill, path)


def _fill_param(name: str, value: str, day: datetime.date) -> str:
    """A param may be a template of the job's own, so only what looks like a date is touched."""

    def fill(found: re.Match[str]) -> str:
        backslash, candidate = found.groups()
        if not _looks_like_date(candidate):
            return found[0]
        if not (text := candidate if backslash else _spell(candidate, day)):
            raise _misspelt(f"the param {name}", candidate, f", or \\{candidate} for this text")
        return text

    return _ESCAPABLE.sub(fill, value)


def _looks_like_date(candidate: str) -> bool:
    word = re.split("[^a-z]", candidate.strip("{} ").lower())[0]
    one_less = [word[:at] + word[at + 1 :] for at in range(len(word))]
    is_typo = word.startswith("d") and any(
        each in ("date", "dat", "dte", "dae") for each in (word, *one_less)
    )
    return is_typo or word.startswith("date") or word in _OTHER_WORDS


def _spell(candidate: str, day: datetime.date) -> str | None:
    if not (found := DATE_PLACEHOLDER.fullmatch(candidate)):
        return None
    try:
        return (day - datetime.timedelta(int(found[1] or 0))).isoformat()
    except (OverflowError, ValueError):
        raise UsageError(f"{candidate} lies before the year 1: N counts days") from None


def _misspelt(where: str, candidate: str, more: str = "") -> UsageError:
    way_out = "write {{date}}, or {{date-N}} for N days before"
    return UsageError(f"{candidate} in {where} is no placeholder: {way_out}{more}")
