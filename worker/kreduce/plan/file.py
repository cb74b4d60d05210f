"""The file that the plan leaves for all tasks: the work of each stage, and each split's pieces.

It holds a version, a table of offsets, and entries with a checksum each: first the header, then
the splits, then the key ranges of ordered inputs. A task reads its own entry alone, so its cost is
the same however many there are.
"""

import struct
import zlib
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate
from typing import TypeVar

import msgspec

from kreduce.formats.source import Piece
from kreduce.inputs.hive import FolderColumns
from kreduce.inputs.items import ITEMS, ItemReader
from kreduce.inputs.reader import Reader, input_format
from kreduce.model.settings import JobSettings, is_remote
from kreduce.model.spec import Compression, InputSpec, allows_any
from kreduce.model.stages import COMMIT, PLAN, StageGraph
from kreduce.model.table_options import TablePlan
from kreduce.model.work import AnyWork, CommitWork, OrderedReading, OutputPlan, lost
from kreduce.output.folder import staging_folder
from kreduce.output.staged_parts import CommitPlan
from kreduce.plan import plan_v1, shipped_files
from kreduce.program.loading import CodeVersion, Loader
from kreduce.program.model import Program, invalid_job
from kreduce.protocol import file_name
from kreduce.protocol.coordinator_pb2 import Task
from kreduce.storage import storage_at

_MAGIC = b"krplan\x00\x02"  # the last byte is the version
OWN_CODE = "the job's code"  # among a Recipe's facts, whatever its file is called
_Entry = TypeVar("_Entry")


class StoredPiece(msgspec.Struct, array_like=True, omit_defaults=True):
    """Names are bytes, since they need not be UTF-8."""

    name: bytes
    size: int
    version: str
    start: int
    end: int
    url: str = ""
    members: tuple[bytes, ...] = ()
    logged: bytes = b""
    items: bytes = b""
    ruled_out: tuple[bytes, ...] = ()


class Stretch(msgspec.Struct, array_like=True):
    """Row groups that follow each other in a file, and the keys that its footer states for them."""

    piece: StoredPiece
    least: int
    greatest: int


class KeyRange(msgspec.Struct, array_like=True):
    """Values of the first key column that a reduce task reads from its ordered inputs at once."""

    least: int
    greatest: int
    stretches: list[list[Stretch]]  # for each of those inputs
    cuts: list[bytes]  # if it is too large for one call: encoded keys at which to split it


class KeptBounds(msgspec.Struct):
    """The first key of each reduce task but the first, and what they were chosen for."""

    bounds: list[int]
    count: int  # of partitions
    total: int  # the size of the rows
    share: int  # what a task was meant to get


class InputState(msgspec.Struct):
    """An input as the cache sees it."""

    splits: list[bytes]  # a digest of each
    sample_key: bytes  # stays the same for as long as a sample of the input would do
    changes: str  # since the last run, for people
    holds_code: bool = False  # whether its items name functions or classes that a mapper may call


class InputPlan(msgspec.Struct):
    name: str
    format: str | None  # None: the job's splitter
    splits: int
    first_split: int = 0  # among those of all inputs
    folder_columns: FolderColumns = FolderColumns()
    tables: TablePlan | None = None
    state: InputState | None = None  # with a cache
    is_cut: bool = False  # with `limit`: whether it has more files than were listed
    column_names: list[str] = []
    logs: dict[str, bytes] = {}  # the schemas of its Delta and Iceberg tables


class Recipe(msgspec.Struct):
    """All that decides a stage's results, but for what its tasks read."""

    facts: dict[str, bytes]  # digests, under names that say to people what has changed
    counters: list[str]  # the stages whose counters its code may read
    reads_side: bool
    has_template: bool = False  # then its pods may hold other software than the plan's


class Header(msgspec.Struct):
    """What all tasks read of the plan. Its inputs and outputs are in the Program's order."""

    inputs: list[InputPlan]
    outputs: list[OutputPlan]
    files: str | None  # the digest of the job's shipped files
    work: dict[str, AnyWork] = {}  # by stage
    code: CodeVersion = msgspec.field(default_factory=CodeVersion)
    shape: int | None = None  # of the Program
    recipes: dict[str, Recipe] = {}  # with a cache: by stage
    staged_name: str = "{stage}-{file}"  # of a task's file in the staging folder, which all share
    fallback_work: dict[str, AnyWork] = {}  # in place of `work`, for the graph's fallback


def store_piece(piece: Piece) -> StoredPiece:
    def encode(name: str) -> bytes:
        return name.encode(errors="surrogateescape")

    members, ruled_out = (tuple(map(encode, names)) for names in (piece.members, piece.ruled_out))
    return StoredPiece(
        encode(piece.name), *piece[1:6], members, piece.logged, piece.items, ruled_out
    )


def load_piece(stored: StoredPiece) -> Piece:
    def decode(name: bytes) -> str:
        return name.decode(errors="surrogateescape")

    members, ruled_out = (tuple(map(decode, names)) for names in (stored.members, stored.ruled_out))
    where = stored.size, stored.version, stored.start, stored.end, stored.url
    return Piece(decode(stored.name), *where, members, stored.logged, stored.items, ruled_out)


def plan_path(settings: JobSettings, attempt: str) -> str:
    return f"{settings.scratch}/{PLAN}/{file_name(0, attempt)}"


def write_plan(
    path: str, header: Header, splits: list[list[Piece]], ranges: Iterable[list[KeyRange]] = ()
) -> None:
    entries = [msgspec.msgpack.encode(header)]
    for split in splits:
        entries.append(msgspec.msgpack.encode(list(map(store_piece, split))))
    entries += map(msgspec.msgpack.encode, ranges)
    first = len(_MAGIC) + 8 * (len(entries) + 1)
    offsets = accumulate((4 + len(entry) for entry in entries), initial=first)
    with storage_at(path).create(path) as file:
        file.write(_MAGIC + struct.pack(f"<{len(entries) + 1}Q", *offsets))
        for number, entry in enumerate(entries):
            file.write(_checksum(number, entry) + entry)


def open_plan(settings: JobSettings, task: Task) -> "PlanFile":
    plan = PlanFile(settings, next(iter(task.reads[0].tasks)), task.graph)
    if task.is_fallback:
        plan.header = msgspec.structs.replace(plan.header, work=plan.header.fallback_work)
    return plan


class PlanFile:
    def __init__(self, settings: JobSettings, attempt: str, graph: bytes = b"") -> None:
        self.settings = settings
        self.path = plan_path(settings, attempt)
        self.staging = staging_folder(settings, attempt)
        self.header = _header(self.path, settings.spec.output.compression, graph)

    def shipped_folder(self, loader: Loader) -> str | None:
        """The process's own copy of the job's files."""
        own = {self.header.files: f"{self.path}.files"} if self.header.files else {}
        try:
            advance = loader.pulse.advance
            return shipped_files.working_folder(self.settings, own, loader.workspace, advance)
        except FileNotFoundError:
            raise lost("the copy of the job's files") from None

    def program(self, loader: Loader) -> Program:
        """The job, loaded in that folder."""
        program = loader.load(self.header.code, self.shipped_folder(loader))
        if self.header.shape not in (None, program.shape):
            raise invalid_job(
                "the job's steps or outputs differ from one process to the next: build them in a"
                " fixed order, as with sorted() around a set or a folder's listing"
            )
        return program

    def split(self, input: InputPlan, index: int) -> list[Piece]:
        stored = _read_entry(self.path, 1 + input.first_split + index, list[StoredPiece])
        return list(map(load_piece, stored))

    def key_ranges(self, ordered: OrderedReading, index: int) -> list[KeyRange]:
        return _read_entry(self.path, 1 + ordered.first_entry + index, list[KeyRange])

    def reader(self, input: InputPlan, memory: int) -> Reader:
        spec, root = self.settings.spec, self.settings.root
        if input.format == ITEMS.name:
            return ItemReader(InputSpec(), root, ITEMS)
        return Reader(
            spec.input_named(input.name),
            root,
            input_format(input.format),
            input.folder_columns,
            input.column_names,
            memory,
            input.logs,
            allows_any(spec.max_bad_files),
        )

    def staged_name(self, stage: str, file: str) -> str:
        return self.header.staged_name.format(stage=stage, file=file)

    def staged_path(self, stage: str, file: str) -> str:
        return f"{self.staging.path}/{self.staged_name(stage, file)}"

    def commit_plan(self) -> CommitPlan:
        header, work = self.header, self.header.work[COMMIT]
        assert isinstance(work, CommitWork)
        return CommitPlan(self.path, self.staging, header.outputs, work, self.staged_name)

    def check_folders(self) -> None:
        """For a task that failed with FileNotFoundError: only a new plan brings folders back."""
        for folder in (self.settings.scratch, self.staging.path):
            if not is_remote(folder) and storage_at(folder).stat(folder) is None:
                raise lost(folder)


@lru_cache(maxsize=1)
def _header(path: str, compression: Compression | None, graph: bytes) -> Header:
    try:
        magic = storage_at(path).read(path, 0, len(_MAGIC))
    except FileNotFoundError:
        magic = b""
    if magic == _MAGIC:
        return _read_entry(path, 0, Header)
    if magic != plan_v1.MAGIC:
        raise lost(f"the plan {path}")
    old = _read_entry(path, 0, plan_v1.Header)
    input = InputPlan("", old.input_format, old.splits)
    output = OutputPlan("", old.output_format, compression)
    work = plan_v1.work_of(old, msgspec.json.decode(graph, type=StageGraph)) if graph else {}
    return Header([input], [output], old.files, work, staged_name="{file}")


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
