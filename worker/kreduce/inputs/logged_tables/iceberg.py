"""A snapshot of an Iceberg table, by pyiceberg."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.catalog import load_catalog
from pyiceberg.conversions import from_bytes
from pyiceberg.io import FileIO, InputFile
from pyiceberg.io.pyarrow import _read_deletes, schema_to_pyarrow
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import DataScan
from pyiceberg.transforms import IdentityTransform

from kreduce.arrow.tables import table_layout
from kreduce.formats.source import bad_input, is_from_content
from kreduce.inputs.logged_tables import CATALOG
from kreduce.inputs.logged_tables.snapshot import ID, LoggedFile, Snapshot, located, unsupported
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.settings import resolve
from kreduce.storage import entry_of, storage_at


def snapshot(name: str, root: str, version: int | None) -> Snapshot:
    """`name` is that of a metadata file, or of a table in a catalog."""
    io = _StorageIO(root)
    with _errors(name):
        if name.startswith(CATALOG):
            catalog, _, identifier = name.removeprefix(CATALOG).partition("/")
            metadata = _from_catalog(name, catalog, identifier)
        else:
            metadata = FromInputFile.table_metadata(io.new_input(name))
        if version is not None and not metadata.snapshot_by_id(version):
            latest = metadata.current_snapshot_id
            raise bad_input(name, f"has no snapshot {version}: the latest is {latest}")
        scan = DataScan(metadata, io, snapshot_id=version)
        schema: Any = scan.projection()
        tasks = list(scan.plan_files())
        order = _order_of_files(scan, io)
    mapped = dict(_mapped_names(metadata.name_mapping() or ()))
    plain = table_layout(schema_to_pyarrow(schema))
    types = {field.name: field.type for field in plain}
    defaults = {
        column: pa.array([v], types[column]) for column, v in _defaults(name, schema).items()
    }
    specs = metadata.specs()
    by_name = {
        _name_of(task.file.file_path): task
        for task in sorted(tasks, key=lambda task: order[task.file.file_path])
    }

    def values(file: Any) -> dict[str, Any]:
        found = {}
        for at, part in enumerate(specs[file.spec_id].fields):
            column = schema.find_column_name(part.source_id)
            if isinstance(part.transform, IdentityTransform) and column in types:
                found[column] = file.partition[at]
        return {column: pa.array([value], types[column]) for column, value in found.items()}

    def bounds(file: Any, column: str) -> tuple[Any, Any]:
        field, dtype = schema.find_field(column), types[column]
        if not (pa.types.is_integer(dtype) or pa.types.is_temporal(dtype) or dtype == pa.string()):
            return None, None
        stored = (
            (each or {}).get(field.field_id) for each in (file.lower_bounds, file.upper_bounds)
        )
        low, high = (
            None if each is None else from_bytes(field.field_type, each) for each in stored
        )
        return low, high

    def live_rows(wanted: set[str]) -> Iterator[tuple[str, Any]]:
        gone: dict[str, list[Any]] = {}
        with _errors(name):
            own = (each for file in wanted for each in by_name[file].delete_files)
            for deletes in {each.file_path: each for each in own}.values():
                for path, positions in _read_deletes(io, deletes).items():
                    task = by_name.get(_name_of(path))
                    if task and deletes.file_path in (d.file_path for d in task.delete_files):
                        gone.setdefault(_name_of(path), []).extend(positions.cast("int64").chunks)
        for file in wanted & gone.keys():
            rows = pa.arange(0, by_name[file].file.record_count)
            yield file, pc.invert(pc.is_in(rows, pa.concat_arrays(gone[file])))

    def locate(field: Any) -> tuple[bytes | None, list[str]]:
        id = (field.metadata or {}).get(ID)
        return id, mapped.get(int(id or -1), [])

    for task in (task for task in tasks if task.file.file_format.name != "PARQUET"):
        raise unsupported(name, f"data files in {task.file.file_format.name}")
    with _errors(name):
        files = [
            LoggedFile(path, task.file.record_count, values(task.file), partial(bounds, task.file))
            for path, task in by_name.items()
        ]
    return Snapshot(
        pa.schema([located(field, locate) for field in plain]), files, live_rows, defaults
    )


def _from_catalog(name: str, catalog: str, identifier: str) -> Any:
    from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError

    if "." not in identifier:
        raise bad_input(name, f"names no table: write {CATALOG}CATALOG/NAMESPACE.TABLE")
    try:
        return load_catalog(catalog).load_table(identifier).metadata
    except (NoSuchTableError, NoSuchNamespaceError):
        problem = f"the catalog {catalog} has no table {identifier}: check the name"
        raise TaskError(Reason.INPUT_NOT_FOUND, problem) from None


def _order_of_files(scan: Any, io: FileIO) -> dict[str, tuple[int, str]]:
    """By the time of the snapshot that added each."""
    times = {each.snapshot_id: each.timestamp_ms for each in scan.table_metadata.snapshots}
    manifests = scan.snapshot().manifests(io) if scan.snapshot() else ()
    entries = (entry for manifest in manifests for entry in manifest.fetch_manifest_entry(io))
    return {
        entry.data_file.file_path: (times.get(entry.snapshot_id, 0), entry.data_file.file_path)
        for entry in entries
    }


def _defaults(name: str, schema: Any) -> dict[str, Any]:
    """What a column holds in the files that were written before it was added."""
    top = {field.field_id: field for field in schema.fields}
    for id in schema.field_ids - top.keys():
        if schema.find_field(id).initial_default is not None:
            raise unsupported(name, f"a default for the nested {schema.find_column_name(id)}")
    return {f.name: f.initial_default for f in top.values() if f.initial_default is not None}


def _mapped_names(fields: Iterable[Any]) -> Iterator[tuple[int, list[str]]]:
    for field in fields:
        yield field.field_id, field.names
        yield from _mapped_names(field.fields)


def _name_of(location: str) -> str:
    path = re.sub("^file:/+", "/", location)
    return re.sub("^s3[an]://", "s3://", re.sub(r"^abfss?://([^@/]+)[^/]*", r"az://\1", path))


@contextmanager
def _errors(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        way_out = "if the table was copied or moved, have Spark's rewrite_table_path mend it"
        problem = f"names {error.filename}, which is missing: {way_out}"
        raise bad_input(name, f"the Iceberg table's metadata {problem}") from None
    except Exception as error:  # pyiceberg, pydantic and each catalog have errors of their own
        if not is_from_content(error):
            raise
        if "equality deletes" in str(error):
            way_out = "compact it, as with Spark's rewrite_data_files"
            raise unsupported(name, "equality deletes", way_out) from None
        cause = f"{type(error).__name__}: {' '.join(str(error).split()):.300}"
        way_out = "check the path, or the catalog in .pyiceberg.yaml or PYICEBERG_CATALOG__*"
        raise bad_input(name, f"the Iceberg table cannot be read ({cause}): {way_out}") from None


class _StorageIO(FileIO):
    """pyiceberg reads through kreduce's storage, so the log takes the same identity as the data."""

    def __init__(self, root: str) -> None:
        super().__init__()
        self._root = root

    def new_input(self, location: str) -> InputFile:
        return _StoredFile(resolve(self._root, _name_of(location)))

    def new_output(self, location: str) -> NoReturn:
        raise NotImplementedError

    def delete(self, location: object) -> NoReturn:
        raise NotImplementedError


class _StoredFile(InputFile):
    def __len__(self) -> int:
        return entry_of(self.location).size

    def exists(self) -> bool:
        return storage_at(self.location).is_file(self.location)

    def open(self, seekable: bool = True) -> Any:
        return storage_at(self.location).open(self.location)
