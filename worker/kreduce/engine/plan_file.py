"""The file that the PLAN task leaves for all others: the formats, and each split's pieces.

It holds a version, a table of offsets, and entries with a checksum each: first the header, then
the splits. A task reads its own entry alone, so its cost is the same however many there are.
"""

import struct
import sys
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import lru_cache
from itertools import accumulate
from typing import TypeVar

import msgspec

from kreduce.engine import side_files
from kreduce.engine.loading import CodeVersion, Loader
from kreduce.engine.program import Program
from kreduce.formats.hive import FolderColumns
from kreduce.formats.reading import Reader
from kreduce.formats.source import Batch, Piece, Skip, refuse
from kreduce.formats.writing import Part, write_part
from kreduce.output.folder import staging_folder
from kreduce.protocol import file_name
from kreduce.protocol.coordinator_pb2 import AttemptId, Winners
from kreduce.reasons import FilesLostError
from kreduce.settings import JobSettings, is_remote
from kreduce.spec import InputFormat, OutputFormat
from kreduce.storage import storage_at

STAGE = "plan"
_MAGIC = b"krplan\x00\x01"  # the last byte is the version
_Entry = TypeVar("_Entry")
# As bytes, since a file's name need not be UTF-8.
_StoredPiece = tuple[bytes, int, str, int, int]


class Header(msgspec.Struct):
    splits: int
    input_format: InputFormat | None  # None: the job's splitter
    output_format: OutputFormat
    files: str | None  # the digest of the job's side files
    code: CodeVersion = msgspec.field(default_factory=CodeVersion)
    fenced: bool = False  # whether the staging folder was made with a fence
    folder_columns: FolderColumns = FolderColumns()


def plan_path(settings: JobSettings, attempt: str) -> str:
    return f"{settings.scratch}/{STAGE}/{file_name(0, attempt)}"


def write_plan(path: str, header: Header, splits: list[list[Piece]]) -> None:
    entries = [msgspec.msgpack.encode(header)]
    for split in splits:
        stored = [(piece.name.encode(errors="surrogateescape"), *piece[1:]) for piece in split]
        entries.append(msgspec.msgpack.encode(stored))
    first = len(_MAGIC) + 8 * (len(entries) + 1)
    offsets = accumulate((4 + len(entry) for entry in entries), initial=first)
    with storage_at(path).create(path) as file:
        file.write(_MAGIC + struct.pack(f"<{len(entries) + 1}Q", *offsets))
        for number, entry in enumerate(entries):
            file.write(_checksum(number, entry) + entry)


def open_plan(settings: JobSettings, winners: Winners) -> "PlanFile":
    return PlanFile(settings, next(iter(winners.tasks)))


class PlanFile:
    def __init__(self, settings: JobSettings, attempt: str) -> None:
        self.settings = settings
        self.path = plan_path(settings, attempt)
        self.staging = staging_folder(settings, attempt)
        self.header = _header(self.path)

    def program(self, loader: Loader) -> Program:
        """The job, loaded in a local copy of its files."""
        folder = None
        if digest := self.header.files:
            folder = side_files.local_copy(f"{self.path}.files", digest, loader.workspace)
            if folder is None:
                raise lost("the copy of the job's files")
        return loader.load(self.header.code, folder)

    def split(self, index: int) -> list[Piece]:
        stored = _read_entry(self.path, index + 1, list[_StoredPiece])
        return [Piece(piece[0].decode(errors="surrogateescape"), *piece[1:]) for piece in stored]

    def read(
        self, pieces: list[Piece], program: Program, skip: Skip = refuse, memory: int = sys.maxsize
    ) -> Iterator[Batch]:
        options, root, header = self.settings.spec.input, self.settings.root, self.header
        reader = Reader(options, root, header.input_format, header.folder_columns, memory)
        return reader.read(pieces, skip, None if header.input_format else program.splitter)

    def write_part(
        self, attempt: AttemptId, program: Program, workspace: str
    ) -> AbstractContextManager[Part]:
        """An attempt's part of the output, which waits in the staging folder for the commit."""
        path = f"{self.staging.path}/{file_name(attempt.index, attempt.attempt)}"
        format, output = self.header.output_format, self.settings.spec.output
        return write_part(path, format, output, program.output_schema, workspace)

    def skipped_path(self, attempt: AttemptId) -> str:
        """Where an attempt of the first map stage lists the records it skipped, as JSON Lines."""
        return f"{self.staging.path}/{file_name(attempt.index, attempt.attempt)}.skipped"

    def check_folders(self) -> None:
        """For a task that failed with FileNotFoundError: only a new plan brings folders back."""
        for folder in (self.settings.scratch, self.staging.path):
            if not is_remote(folder) and storage_at(folder).stat(folder) is None:
                raise lost(folder)


def lost(what: str) -> FilesLostError:
    return FilesLostError(STAGE, [0], f"{what} is missing or damaged")


@lru_cache(maxsize=1)
def _header(path: str) -> Header:
    header = _read_entry(path, 0, Header)
    if storage_at(path).read(path, 0, len(_MAGIC)) != _MAGIC:
        raise lost(f"the plan {path}")
    return header


def _read_entry(path: str, number: int, kind: type[_Entry]) -> _Entry:
    storage = storage_at(path)
    try:
        start, end = struct.unpack("<2Q", storage.read(path, len(_MAGIC) + 8 * number, 16))
        if start < end < min(start + (1 << 30), 1 << 40):
            data = storage.read(path, start, end - start)
            if data[:4] == _checksum(number, data[4:]):
                return msgspec.msgpack.decode(data[4:], type=kind)
    except (FileNotFoundError, struct.error, msgspec.DecodeError):
        pass
    raise lost(f"the plan {path}")


def _checksum(number: int, entry: bytes) -> bytes:
    return zlib.crc32(entry, number).to_bytes(4, "little")
