"""Hive's folders, such as `year=2024`, which hold a column for all the rows below them."""

import re
from collections.abc import Iterable

from msgspec import Struct

from kreduce.formats.hive_names import parse_folder
from kreduce.formats.source import FolderColumn, bad_input

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


class FolderColumns(Struct, frozen=True):
    """What the plan finds out over the whole input, so that no result depends on the split."""

    # The fixed parts of the input's paths, below which folders count. Each is "" or ends in "/".
    tops: frozenset[str] = frozenset()
    integers: frozenset[str] = frozenset()  # the other columns are strings

    @classmethod
    def find(cls, tops: Iterable[str], files: Iterable[str]) -> "FolderColumns":
        untyped = cls(frozenset(tops))
        is_integer: dict[str, bool] = {}
        for file in {file.rpartition("/")[0]: file for file in files}.values():
            for column, text in untyped._texts(file).items():
                if text is not None:
                    is_integer[column] = is_integer.get(column, True) and _is_integer(text)
        return cls(untyped.tops, frozenset(filter(is_integer.get, is_integer)))

    def of(self, file: str) -> list[FolderColumn]:
        columns = []
        for name, text in self._texts(file).items():
            is_integer = name in self.integers
            columns.append(
                FolderColumn(name, int(text) if text and is_integer else text, is_integer)
            )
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


def _is_integer(text: str) -> bool:
    return bool(_PLAIN_INTEGER.fullmatch(text)) and -(1 << 63) <= int(text) < 1 << 63


def as_text(column: FolderColumn) -> FolderColumn:
    """The column as text, so that it is parsed to its declared type as a cell of CSV is."""
    return FolderColumn(column.name, None if column.value is None else str(column.value), False)
