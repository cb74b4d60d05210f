"""Where a job's parts wait for the commit, and the clean-up of what a job left behind.

The staging folder lies inside the output folder, so that a rename can move a part into place.
"""

import posixpath
from contextlib import suppress
from typing import Literal, NamedTuple

import msgspec

from kreduce.model.reasons import Reason, TaskError
from kreduce.model.settings import is_remote
from kreduce.storage import storage_at

STAGING_PREFIX = "_kreduce-"
RECORDS_SUFFIX = ".commit"
# Of a commit's record. Version 1 had none, only notes in scratch. Version 2 had no `kept`.
VERSION = 3
_NOTES = "staging"


class Move(NamedTuple):
    source: str  # below the staging folder
    target: str  # below the output folder
    size: int
    version: str


class TableChange(msgspec.Struct):
    """The transaction that a Delta table gets, once the parts are in its folder."""

    name: str  # of the output
    job: str  # by this id the log tells whether it has the transaction
    mode: Literal["create", "overwrite", "append", "partitions"]
    schema: bytes  # Arrow's, of all columns
    partition_by: list[str]
    partitions: dict[str, dict[str, str | None]]  # each folder's values, as the log spells them
    read: str = ""  # if the job has read the table: a digest of the files that it had then
    replaced: str = ""  # a digest of the files that it was to remove when the commit began


class Kept(msgspec.Struct, frozen=True):
    """What a commit leaves of the old output. Paths are below the output folder."""

    folders: list[str] = []  # each "" or ending in a slash. Their files stay
    drops: frozenset[str] = frozenset()  # but for these
    mark: str = ""  # and for parts with this in their name, which an earlier try of the job placed
    tables: list[TableChange] = []
    leaves_other_jobs: bool = False  # which may add to a Delta table at the same time
    notes: dict[str, bytes] = {}  # what each output's `_SUCCESS` says, or would if it had one
    partitions: list[str] = []  # the folders that are to hold this job's parts alone
    is_retry: bool = False  # whether an earlier try's parts may still arrive, beside `drops`

    @property
    def table_names(self) -> list[str]:
        return [table.name for table in self.tables]

    def covers(self, path: str) -> bool:
        if path in self.drops or not path.startswith(tuple(self.folders)):
            return False
        in_table = any(path.startswith(name and f"{name}/") for name in self.table_names)
        return in_table or self.mark not in posixpath.basename(path)


class Record(msgspec.Struct):
    """All that it takes to finish a commit. The commit has begun once this is stored."""

    version: int
    name: str  # of the attempt that wrote it
    winners: str  # tells it from the record of a commit whose parts were made again
    moves: list[Move]
    old: dict[str, str]  # the version of each file that the output held before
    outputs: list[str]  # the named ones
    replaces: list[str]  # those, and the names of the outputs that were there before
    rivals: list[str]  # the staging folders of other jobs, by name
    began: float  # in Unix time
    kept: Kept = Kept()  # which is nothing in a record of version 2

    def encode(self) -> bytes:
        """An earlier release ignores `version` and `kept`, and would remove the files to keep.

        So such a record lies one level down, where that release fails to find its fields.
        """
        return msgspec.json.encode(_Envelope(self.version, self) if self.kept.folders else self)


class _Envelope(msgspec.Struct):
    version: int
    record: Record


def _decode_record(content: bytes, path: str) -> Record:
    fields = msgspec.json.decode(content)
    if fields["version"] > VERSION:
        raise TaskError(
            Reason.OUTPUT_EXISTS,
            f"{path} is of a commit that a later release of kreduce began: finish it with that"
            " release's `kreduce commit`",
        )
    return msgspec.convert(fields.get("record", fields), Record)


class Staging:
    """The plan makes it. Once it is gone, nothing of this job can change the output."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.output = posixpath.dirname(path)
        # S3 has no folders, and a late task could bring one back. It cannot bring this file back.
        self.fence = f"{path}/fence"
        # What a commit writes down. The folder is apart, since it must outlast the parts.
        self.records = path + RECORDS_SUFFIX

    def put_up_fence(self) -> None:
        storage_at(self.path).write(self.fence, self.path.encode(errors="surrogateescape"))

    @property
    def stands(self) -> bool:
        return storage_at(self.path).is_file(self.fence)

    @property
    def commit_has_begun(self) -> bool:
        return bool(self.record_files())

    def record_files(self) -> list[str]:
        names = storage_at(self.path).names(self.records)
        return [f"{self.records}/{name}" for name in names if name.endswith(".json")]

    def read_records(self) -> list[Record]:
        records = []
        for path in self.record_files():
            with suppress(FileNotFoundError):
                records.append(_decode_record(storage_at(path).read(path), path))
        return records

    def output_names(self) -> set[str]:
        """The folders that its commit writes or replaces."""
        return {name for record in self.read_records() for name in record.replaces}


def staging_folders(output: str) -> list[Staging]:
    names = storage_at(output).names(output)
    found = {name.removesuffix(RECORDS_SUFFIX) for name in names if name.startswith(STAGING_PREFIX)}
    return [Staging(posixpath.join(output, name)) for name in sorted(found)]


class _Note(msgspec.Struct):
    version: int
    staging: str
    made: list[str]  # the output folder and its parents, as far as they were missing


def make_staging(scratch: str, staging: Staging) -> None:
    """Makes the folder, having first noted in scratch where it is."""
    storage, folder, made = storage_at(staging.path), staging.output, []
    while not is_remote(folder) and storage.stat(folder) is None:
        made.append(folder)
        folder = posixpath.dirname(folder)
    note = msgspec.json.encode(_Note(1, staging.path, made))
    name = posixpath.basename(staging.path)
    storage_at(scratch).write(f"{scratch}/{_NOTES}/{name}", note, parents=True)
    storage.make_folder(staging.path, parents=True)
    staging.put_up_fence()


def clean(scratch: str, keep: bool = False) -> bool:
    """Removes a job's staging folders, an empty output folder of its making, and its scratch.

    It needs the scratch folder alone, since the job itself may be gone. Returns whether it
    left a commit that has begun.
    """
    storage = storage_at(scratch)
    made, begun = [], False
    for name in storage.names(f"{scratch}/{_NOTES}"):
        try:
            note = msgspec.json.decode(storage.read(f"{scratch}/{_NOTES}/{name}"), type=_Note)
        except (FileNotFoundError, msgspec.DecodeError):
            continue
        if posixpath.basename(note.staging).startswith(STAGING_PREFIX):
            begun |= not _remove_unless_begun(Staging(note.staging))
            made += note.made
    if not keep:
        storage.remove_tree(scratch)
    for folder in sorted(made, reverse=True):
        storage_at(folder).remove_if_empty(folder)
    return begun


def clean_killed(uid: str, scratch: str, output: str, keep: bool) -> None:
    """As `clean`, for a run whose scratch folder may be gone with its notes."""
    for staging in staging_folders(output):
        if posixpath.basename(staging.path).startswith(f"{STAGING_PREFIX}{uid}-"):
            _remove_unless_begun(staging)
    clean(scratch, keep)


def _remove_unless_begun(staging: Staging) -> bool:
    """The parts of a commit that has begun are all that can make the output whole again."""
    storage = storage_at(staging.path)
    if staging.commit_has_begun:
        return False
    # A commit that begins just now looks for the fence next, so one of the two sees the other.
    storage.remove(staging.fence)
    if staging.commit_has_begun:
        return False
    storage.remove_tree(staging.path)
    storage.remove_tree(staging.records)
    return True
