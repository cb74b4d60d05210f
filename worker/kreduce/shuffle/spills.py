"""Files on the local disk, for what does not fit in memory. They last no longer than their task."""

from collections.abc import Callable, Iterable
from typing import BinaryIO

from kreduce.shuffle.file import FileWriter
from kreduce.storage import storage_at


class Spills:
    def __init__(self, folder: str, advance: Callable[[], None]) -> None:
        self.advance = advance
        self._folder = folder
        self._count = 0

    def writer(self, partitions: int = 1) -> FileWriter:
        return FileWriter(self._next_path(), partitions, self._create, self.advance)

    def new_path(self) -> str:
        """The path for a file of another kind, in a folder that exists."""
        storage_at(self._folder).make_folder(self._folder, parents=True)
        return self._next_path()

    def _next_path(self) -> str:
        self._count += 1
        return f"{self._folder}/{self._count}"

    def remove(self, paths: Iterable[str]) -> None:
        for path in paths:
            storage_at(path).remove(path)

    def close(self) -> None:
        if self._count:
            storage_at(self._folder).remove_tree(self._folder)

    def _create(self, path: str) -> BinaryIO:
        storage_at(path).make_folder(self._folder, parents=True)
        return open(path, "wb")  # no fsync: a crash ends the attempt anyway
