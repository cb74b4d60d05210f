"""Five small functions on clicks: as five map-only steps or, with `steps=1`, in one mapper."""

from collections.abc import Iterator
from typing import Any

import kreduce

Row = dict[str, Any]
Rows = Iterator[tuple[str, Row]]


def parse(path: str, line: str) -> Rows:
    page, country, ms, size = line.split(",")
    yield page, {"country": country, "ms": int(ms), "size": int(size)}


def drop_bounces(page: str, click: Row) -> Rows:
    if click["ms"] >= 100:
        yield page, click


def add_item(page: str, click: Row) -> Rows:
    yield page, click | {"item": int(page.rpartition("-")[2])}


def add_speed(page: str, click: Row) -> Rows:
    yield page, click | {"speed": round(click["size"] / click["ms"], 1)}


def show(page: str, click: Row) -> Iterator[tuple[str, str]]:
    yield page, f"{click['country'].lower()} {click['item']} {click['speed']}"


def all_five(path: str, line: str) -> Iterator[tuple[str, str]]:
    for page, click in parse(path, line):
        for page_2, kept in drop_bounces(page, click):
            for page_3, with_item in add_item(page_2, kept):
                for page_4, with_speed in add_speed(page_3, with_item):
                    yield from show(page_4, with_speed)


if kreduce.params["steps"] == "1":
    steps = [kreduce.Step(all_five)]
else:
    steps = [kreduce.Step(each) for each in (parse, drop_bounces, add_item, add_speed, show)]
