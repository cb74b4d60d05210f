"""Formats whose records lie in this process's memory. An input's files only carry a number."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from kreduce.formats.interface import FileFormat, Part, PartOptions
from kreduce.formats.lines import LinesPart
from kreduce.formats.source import Batch, Source

Pair = tuple[Any, Any]
KEY = "input"  # of a record that has none
SPLITS = 3


def _share(source: Source, count: int) -> slice:
    """The records of a file, which is called NUMBER-of-FILES."""
    number, files = map(int, Path(source.name).name.split("-of-"))
    return slice(number * count // files, (number + 1) * count // files)


def _copy_of(pair: Pair) -> Any:
    try:
        return pickle.loads(pickle.dumps(pair))
    except (pickle.PicklingError, TypeError, AttributeError):  # such as a mock
        return pair


class GivenPairs(FileFormat):
    def __init__(self, name: str, pairs: Sequence[Pair], is_read_again: bool) -> None:
        """If it `is_read_again`, each mapper gets a copy, which it may change."""
        super().__init__(name)
        self._pairs = pairs
        self._is_read_again = is_read_again

    def read(self, source: Source) -> Iterator[Batch]:
        for pair in self._pairs[_share(source, len(self._pairs))]:
            key, value = _copy_of(pair) if self._is_read_again else pair
            yield Batch(key, [value], lambda _: KEY)


class GivenTable(FileFormat):
    is_table = True

    def __init__(self, name: str, table: Any) -> None:
        super().__init__(name)
        self._table = table

    def read_batches(self, source: Source) -> Iterator[Batch]:
        from kreduce.program.table_results import batches_of

        rows = self._table[_share(source, len(self._table))]
        for _, batch in batches_of(rows, 1 << 30) if rows.num_columns else ():
            yield Batch(KEY, [batch], lambda _: KEY)

    def read_rows(self, source: Source) -> Iterator[Batch]:
        from kreduce.arrow.to_python import rows_of

        return (each._replace(values=rows_of(each.values[0])) for each in self.read_batches(source))


class Pickles(FileFormat):
    """An output from which the pairs come back as they were yielded."""

    def open_part(self, file: BinaryIO, options: PartOptions) -> AbstractContextManager[Part]:
        return nullcontext(_PicklePart(file, options))


class _PicklePart(LinesPart):
    def prepare(self, key: Any, value: Any) -> bytes:
        return pickle.dumps((key, value))


def read_pickles(folder: Path) -> Iterator[Pair]:
    for part in sorted(folder.glob("part-*")):
        with part.open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)
