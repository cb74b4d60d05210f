"""Compares the headers of an input's CSV files, of which each alone may look right."""

import posixpath
import re

from kreduce.formats.csv.header import NAME_THE_COLUMNS, skip_advice
from kreduce.formats.source import bad_input


class FirstRows:
    """Refuses files that look like parts of one table, and whose first rows differ.

    Tables of their own, as in a join, have other widths or folders, or share a column.
    """

    def __init__(self) -> None:
        # The first file of each folder and width, and of each such name.
        self._seen: dict[tuple[str, str | None, int], _File] = {}

    def add(self, file: str, names: list[str], is_sure: bool) -> None:
        (folder, stem), own = _family(file), _File(file, names, is_sure)
        for kin in stem, None:
            other = self._seen.setdefault((folder, kin, len(names)), own)
            differ = (
                own.folded != other.folded
                if kin is not None
                else own.folded.isdisjoint(other.folded)
            )
            if differ and not (is_sure and other.is_sure):
                raise bad_input(
                    file,
                    f"its first row ({','.join(names):.40}) and that of {other.name} "
                    f"({','.join(other.names):.40}) differ: if the files have no header row, "
                    f"{NAME_THE_COLUMNS}; if each has its own, {skip_advice(0)}",
                )


class _File:
    def __init__(self, name: str, names: list[str], is_sure: bool) -> None:
        self.name, self.names, self.is_sure = name, names, is_sure
        self.folded = set(map(str.casefold, names))


def _family(file: str) -> tuple[str, str]:
    """The folder and the name, without what tells one part of a table from another."""
    folder, name = posixpath.split(file)
    stem = re.sub(r"[-0-9a-f]{32,}|\d+|^.{1,3}(?=\.|$)", "", name)
    return re.sub(r"=[^/]*|\d+", "", folder), stem
