"""An output of plain files, to which `append` or `overwritePartitions` adds.

Spark, Hive, pyarrow or DuckDB may have written it, so its files have any names.
"""

import hashlib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from kreduce.arrow.misfit import MisfitError
from kreduce.formats import format_named
from kreduce.formats.compression import compression_of, last_extension
from kreduce.formats.hive_names import parse_folder
from kreduce.formats.interface import PartColumns
from kreduce.model.settings import JobSettings, is_remote
from kreduce.model.work import OutputPlan
from kreduce.output.folder import SUCCESS, is_data
from kreduce.output.part_schemas import columns_of
from kreduce.output.partition_types import Sample, common_types, noted_sample, noted_types
from kreduce.output.parts import has_a_mark, job_mark
from kreduce.output.receipt import Receipt
from kreduce.output.target import Target
from kreduce.storage import Entry, map_concurrently, storage_at

_NUMBER = re.compile(r"part-(?:[mr]-)?(\d{1,9})")
_NAME_OF_A_PART = re.compile(r"part-|\d")  # Hive's are such as 000000_0
_FEW_FILES = 16  # the columns of so many are quickly read
_TYPED_BY_THEIR_VALUES = "jsonl", "xlsx"  # Parquet has a schema, and in CSV all is text
_BINARY = b"PAR1", b"ORC", b"SEQ", b"Obj\x01"
_Partition = tuple[tuple[str, str | None] | None, ...]
# What says which files count, so that readers would miss ours.
_LISTS_OF_FILES = {
    "_delta_log": ("is a Delta table", "set the format delta (--output-format)"),
    ".hoodie": ("is a Hudi table", "write it with Hudi, or choose another path"),
    "_spark_metadata": ("is the sink of a stream of Spark's", "choose another path"),
    "_metadata": ("has a _metadata file, which would not list the new parts", "remove that file"),
}


class OldParts(Target):
    is_shared = True

    def __init__(
        self, settings: JobSettings, output: OutputPlan, advance: Callable[[], None]
    ) -> None:
        super().__init__(settings, output, advance)
        self._format = format_named(output.format)
        self._storage = storage_at(self.folder)

    @cached_property
    def _listed(self) -> dict[str, Entry]:
        return data_files(self.settings, self.folder, self.advance)

    @cached_property
    def _files(self) -> dict[str, Entry]:
        """The old files, without the parts of an earlier try of this very job."""
        mark = job_mark(self.settings.uid)
        return {path: entry for path, entry in self._listed.items() if mark not in entry.name}

    def check(self) -> None:
        names = self._storage.names(self.folder)
        for name in _LISTS_OF_FILES.keys() & names:
            raise self.refused(*_LISTS_OF_FILES[name])
        if "_temporary" in names and SUCCESS not in names:
            problem = f"has a folder _temporary and no {SUCCESS}, so another job is writing it"
            raise self.refused(
                problem, "wait for that job or, if it has failed, remove that folder"
            )
        for path in self._files:
            self._check_format(path)
        for folder, path in {_folder_of(path): path for path in self._files}.items():
            if None in (partition := _partition(folder)):
                problem = f"holds {path}, which lies in no folder of a partition"
                raise self.refused(problem, "move it away, or choose another path")
            self.check_partitioning([each[0] for each in partition if each], f", as {path} shows")

    def _check_format(self, path: str) -> None:
        entry, own = self._files[path], self.output.extension or self._format.part_extension
        name = entry.name.lower()
        name = name.removesuffix(last_extension(name)) if compression_of(name) else name
        if last_extension(name):
            others = () if self._format.name == "csv" else self._format.extensions
            fits = name.endswith((own.lower() or ".txt", *others))
        elif not entry.size:  # as Hive leaves for an empty bucket
            fits = True
        elif self._format.magic:
            fits = self._first_bytes.startswith(self._format.magic)
        else:
            is_text = _NAME_OF_A_PART.match(name) and not self._first_bytes.startswith(_BINARY)
            fits = bool(is_text and not own)
        if not fits:
            kind = self.output.extension or self._format.name
            raise self.refused(
                f"holds {path}, and this job writes the format {kind}",
                "write the format that is there (--output-format), or choose another path",
            )

    @cached_property
    def _first_bytes(self) -> bytes:
        """Those of one of the files that have no extension."""
        files = sorted(self._files.values(), key=lambda entry: "." in entry.name or not entry.size)
        return self._storage.read(files[0].path, 0, 4)

    def check_values(self, parts: Sequence[Entry]) -> None:
        if self._format.name in _TYPED_BY_THEIR_VALUES and self._files and parts:
            from kreduce.output.value_kinds import check_kinds

            old = [(each, compression_of(each.name)) for each in sorted(self._files.values())]
            own = [(each, self.output.compression) for each in parts]
            try:
                check_kinds(self._format, own, old, self.advance)
            except MisfitError as error:
                raise self.misfit(str(error)) from None

    def fitted(self, columns: PartColumns) -> PartColumns:
        try:
            return self._format.fitted_columns(columns, self._columns, self.output.partition_by)
        except MisfitError as error:
            raise self.misfit(str(error)) from None

    @cached_property
    def _columns(self) -> list[PartColumns]:
        """The parts that one job wrote to one folder are alike, so its largest stands for all."""

        def read(entry: Entry) -> PartColumns:
            self.advance()
            if found := columns_of(entry, self._format, compression_of(entry.name)):
                return found
            problem = f"holds {entry.path[len(self.folder) + 1 :]}, which is damaged"
            raise self.refused(problem, "write it again, or remove it")

        files = [self._files[self._sample.path]] if self._sample else self._files.values()
        by_size = sorted(files, key=lambda entry: entry.size)
        samples = {_NUMBER.sub("", entry.path): entry for entry in by_size if entry.size}
        found = map_concurrently(self.folder, read, sorted(samples.values()))
        return [each for each in found if each.has_rows]

    def partition_types(self, types: dict[str, str]) -> dict[str, str]:
        if not self._files:
            return types
        noted = noted_types(self.folder)
        folders = set(map(_folder_of, self._files))
        for column, text in sorted({e for f in folders for e in _partition(f) if e and e[1]}):
            own, old = types.get(column, ""), noted.get(column)
            if own and old and own != old and not all("int" in name for name in (own, old)):
                raise self.misfit(f"the column {column!r} is {own} in this job, and {old} there")
            if own and not old and not _is_spelled_as_ours(str(text), own):
                raise self.misfit(
                    f"the column {column!r} is {own} in this job, and the folder {column}={text}"
                    " is not how kreduce spells one"
                )
        return noted and common_types({c: [name] for c, name in e.items()} for e in (noted, types))

    def first_numbers(self) -> Mapping[str, int]:
        """Appended parts follow the old ones in the order of their names."""
        first: dict[str, int] = {}
        for path, entry in self._files.items() if self.settings.spec.output.append else ():
            if found := _NUMBER.match(entry.name):
                folder = _folder_of(path)
                first[folder] = max(first.get(folder, 0), int(found[1]) + 1)
        return first

    def replaced(self, folders: Collection[str]) -> list[str]:
        tried = [path for path in self._listed if path not in self._files]
        if not self.settings.spec.output.overwrite_partitions:
            return tried
        own = set(map(_partition, folders))  # by value, since pyarrow escapes more than Hive
        paths = [path for path in self._files if _partition(_folder_of(path)) in own]
        checksums = (f"{_folder_of(path)}.{self._files[path].name}.crc" for path in paths)
        return [*tried, *paths, *(() if is_remote(self.folder) else checksums)]

    def sample(self, added: Mapping[str, Entry], removed: Collection[str]) -> Sample | None:
        """Each new part has been given the columns of all old ones."""
        if not (added and self._format.has_one_schema):
            return self._sample
        gone = set(removed)
        files = {path: entry for path, entry in self._files.items() if path not in gone}
        if len(files) + len(added) <= _FEW_FILES:
            return None
        return Sample(min(added, key=lambda path: added[path].size), _digest({**files, **added}))

    @cached_property
    def _sample(self) -> Sample | None:
        noted = noted_sample(self.folder) if len(self._files) > _FEW_FILES else None
        is_true = noted and noted.path in self._files and noted.files == _digest(self._files)
        return noted if is_true else None

    def is_committed(
        self, present: Mapping[str, Entry], placed: Receipt | None, mark: str
    ) -> bool | None:
        """With no part of the job's here, it may have had no rows for this output."""
        return bool(placed) or any(p.startswith(self.prefix) and mark in p for p in present) or None


def data_files(settings: JobSettings, folder: str, advance: Callable[[], None]) -> dict[str, Entry]:
    """What readers take for data, by the paths below the folder."""

    def is_wanted(name: str) -> bool:
        advance()
        return is_data(name)

    scratch = f"{settings.scratch_root}/"
    is_apart = f"{folder}/".startswith(scratch)
    return {
        entry.path[len(folder) + 1 :]: entry
        for entry in storage_at(folder).walk(folder, is_wanted)
        if is_apart or not entry.path.startswith(scratch)
    }


def _digest(files: Mapping[str, Entry]) -> str:
    """A marked part gets its version only when it is placed, and no job writes its name twice."""
    listed = sorted(
        (path, entry.size, "" if has_a_mark(path.rpartition("/")[2]) else entry.version)
        for path, entry in files.items()
    )
    return hashlib.sha256(repr(listed).encode()).hexdigest()


def _folder_of(path: str) -> str:
    return path[: path.rfind("/") + 1]


def _partition(folder: str) -> _Partition:
    return tuple(map(parse_folder, folder.split("/")[:-1]))


def _is_spelled_as_ours(text: str, type: str) -> bool:
    """With `month=01` there, our `month=1` would be a second folder for the same rows."""
    if type == "string":
        return True
    from kreduce.arrow.folder_types import parse
    from kreduce.arrow.to_python import values_of

    with suppress(ValueError, OverflowError):
        value = values_of(parse(text, type))[0]
        return text == (str(value).lower() if isinstance(value, bool) else str(value))
    return False
