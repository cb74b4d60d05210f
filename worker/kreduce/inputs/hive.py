"""Hive's folders, such as `year=2024`, which hold a column for all the rows below them."""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

from msgspec import Struct

from kreduce.formats.hive_names import parse_folder
from kreduce.formats.source import FolderColumn, bad_input
from kreduce.output.folder import is_result
from kreduce.output.partition_types import common_types

_PARTITIONS = re.compile(r"((^|/)[^/]*=[^/]*)+$")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


class FolderColumns(Struct, frozen=True):
    """What the plan finds out over the whole input, so that no result depends on the split."""

    # The fixed parts of the input's paths, below which folders count. Each is "" or ends in "/".
    tops: frozenset[str] = frozenset()
    types: dict[str, str] = {}  # by their names in `arrow/folder_types.py`. The others are strings

    # Never written: a plan that an earlier release stored has no `types`, and lists these.
    integers: frozenset[str] = frozenset()

    @classmethod
    def find(
        cls, tops: Iterable[str], files: Iterable[str], noted: Callable[[str], Mapping[str, str]]
    ) -> "FolderColumns":
        """`noted` gives the types that the job which wrote a table noted in its folder."""
        untyped, noted = cls(frozenset(tops)), cache(noted)
        found: list[dict[str, list[str]]] = []
        for folder, file in {file.rpartition("/")[0]: file for file in files}.items():
            own = noted(_PARTITIONS.sub("", folder)) if is_result(posixpath.basename(file)) else {}
            texts = untyped._texts(file).items()
            found.append({c: [own.get(c) or _plain_type(t)] for c, t in texts if t is not None})
        return cls(untyped.tops, dict(sorted(common_types(found).items())))

    def of(self, file: str) -> list[FolderColumn]:
        columns = []
        for name, text in self._texts(file).items():
            type = self.types.get(name, "int64" if name in self.integers else "string")
            try:
                columns.append(FolderColumn(name, text, type, _value(text, type)))
            except (ValueError, OverflowError):
                problem = f"its folder {name}={text} is no {type}, as the table's others: rename it"
                raise bad_input(file, problem) from None
        return columns

    def _texts(self, file: str) -> dict[str, str | None]:
        texts: dict[str, str | None] = {}
        above, counts = "", False
        for folder in file.split("/")[:-1]:
            counts = counts or above in self.tops
            above += f"{folder}/"
            if counts and (parsed := parse_folder(folder)):
                column, text = parsed
                if re.search("[\ud800-\udfff]", folder):
                    raise bad_input(above, "a column's folder needs a name in UTF-8: rename it")
                if texts.setdefault(column, text) != text:
                    problem = f"two folders give the column {column!r} different values: rename one"
                    raise bad_input(above, problem)
        return texts


def expanded_tops(fixed_parts: Iterable[str]) -> set[str]:
    """The folders below which paths differ in a `name=value`, as when a shell expands `sales/*`."""
    below: dict[tuple[str, str], set[str]] = {}
    for path in fixed_parts:
        for found in re.finditer(r"([^/=]+)=[^/]*", path):
            below.setdefault((path[: found.start()], found[1]), set()).add(found[0])
    return {top for (top, _), folders in below.items() if len(folders) > 1}


def as_text(column: FolderColumn) -> FolderColumn:
    """The column as text, so that it is parsed to its declared type as a cell of CSV is."""
    return column._replace(type="string", value=column.text)


def _plain_type(text: str) -> str:
    is_integer = _PLAIN_INTEGER.fullmatch(text) and -(1 << 63) <= int(text) < 1 << 63
    return "int64" if is_integer else "string"


def _value(text: str | None, type: str) -> Any:
    if text is None or type == "string":
        return text
    if type == "int64":
        return int(text)
    from kreduce.arrow.folder_types import parse
    from kreduce.arrow.to_python import values_of

    return values_of(parse(text, type))[0]
