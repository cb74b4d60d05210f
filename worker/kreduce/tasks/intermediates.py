"""Where a job's intermediate files lie. A cache puts them elsewhere, by way of a subclass."""

import posixpath
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import BinaryIO

from kreduce.model.settings import JobSettings
from kreduce.model.work import outlet_file
from kreduce.protocol import winning_files
from kreduce.protocol.coordinator_pb2 import Winners
from kreduce.storage import storage_at


class Intermediates:
    outlive_the_job = False

    def __init__(self, settings: JobSettings) -> None:
        self._settings = settings
        self._remembered = lru_cache(maxsize=8)(self._paths)  # a stage's tasks all ask the same

    def path(self, stage: str, file: str) -> str:
        """Where an attempt writes a file."""
        return f"{self._settings.scratch}/{stage}/{file}"

    def create(self, path: str) -> AbstractContextManager[BinaryIO]:
        # Not scratch's parents: an attempt thought dead must not bring back an ended job's.
        storage_at(path).make_folder(posixpath.dirname(path))
        is_temporary = self._settings.is_scratch_temporary
        return open(path, "wb") if is_temporary else storage_at(path).create(path)

    def paths(self, winners: Winners, outlet: int) -> dict[int, str]:
        """The file of each of a stage's tasks that wrote one, in the order of their records."""
        return self._remembered(winners.SerializeToString(deterministic=True), outlet)

    def paths_in_earlier_rounds(self, winners: Winners) -> list[dict[int, str]]:
        """The files of each earlier round of a stage in a loop. Only a cache still has those."""
        raise NotImplementedError

    def discard(self, paths: Iterable[str]) -> None:
        """Hears of files that are damaged."""

    def _paths(self, stored: bytes, outlet: int) -> dict[int, str]:
        winners = Winners.FromString(stored)
        files = winning_files(winners).items()
        return {at: self.path(winners.stage, outlet_file(name, outlet)) for at, name in files}
