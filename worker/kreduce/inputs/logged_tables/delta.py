"""A version of a Delta table, by deltalake."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from kreduce.formats.source import bad_input
from kreduce.inputs.logged_tables.snapshot import LoggedFile, Snapshot, located, unsupported
from kreduce.model.extras import require
from kreduce.storage.delta_log import log_errors, open_table, problem_with_path

# Reading the files that the log lists, by the schema that it gives, is enough for these.
_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "v2Checkpoint"}
_FEATURES |= {"vacuumProtocolCheck", "variantType"}  # a VARIANT column is refused where it is read


def snapshot(name: str, path: str, version: int | None) -> Snapshot:
    require("deltalake", "a Delta table")
    if problem := problem_with_path(path):
        raise bad_input(name, f"{problem}: rename it, or copy the table")
    with _errors(name, path, version):
        table = open_table(path, version)
        for feature in table.protocol().reader_features or ():
            if feature.removesuffix("-preview") not in _FEATURES:
                raise unsupported(name, f"the feature {feature}")
        if version not in (None, table.version()):
            problem = f"has no version {version}: the latest is {table.version()}"
            raise bad_input(name, problem)
        mode = table.metadata().configuration.get("delta.columnMapping.mode", "none").lower()
        fields = list(pa.schema(table.schema().to_arrow()))
        actions = pa.table(table.get_add_actions())
    stored = {field.name: (field, _locate(mode, field)[1][0]) for field in fields}
    actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    listed = zip(actions["path"].to_pylist(), actions["num_records"].to_pylist(), strict=True)
    partitions = _by_column(actions, "partition")
    least, most = _by_column(actions, "min"), _by_column(actions, "max")

    def values(row: int) -> dict[str, Any]:
        return {
            column: partitions[own if own in partitions else column][row : row + 1]
            for column in partition_columns
            for own in [stored[column][1]]
        }

    def bounds(row: int, column: str) -> tuple[Any, Any]:
        field, own = stored[column]
        low, high = (each[own][row].as_py() if own in each else None for each in (least, most))
        if pa.types.is_timestamp(field.type):  # the log cuts these to milliseconds
            return low, high and high + timedelta(milliseconds=1)
        # Writers cut strings and round decimals, and not all in a way that still bounds them.
        is_exact = pa.types.is_integer(field.type) or pa.types.is_date(field.type)
        return (low, high) if is_exact else (None, None)

    def live_rows(wanted: set[str]) -> Iterator[tuple[str, Any]]:
        vectors = _by_column(actions, "deletion_vector").get("cardinality", ())
        names = (file.name for file, count in zip(files, vectors, strict=False) if count.is_valid)
        # deltalake names a file by its real path, which ends in the one that the log has.
        waiting: dict[str, list[str]] = {}
        for each in wanted.intersection(names):
            waiting.setdefault(posixpath.basename(each), []).append(each)
        with _errors(name, path, version):
            for batch in (
                pa.RecordBatchReader.from_stream(table.deletion_vectors()) if waiting else ()
            ):
                for uri, mask in zip(batch[0].to_pylist(), batch[1], strict=True):
                    alike = waiting.get(posixpath.basename(unquote(uri)), [])
                    for each in [n for n in alike if unquote(uri).endswith(n.removeprefix(name))]:
                        alike.remove(each)
                        yield each, mask.values
        for lacking in filter(None, waiting.values()):
            raise unsupported(name, f"a deletion vector of {lacking[0]}")

    partition_columns = table.metadata().partition_columns
    files = [
        LoggedFile(_name_of(name, file), rows or 0, values(row), partial(bounds, row))
        for row, (file, rows) in enumerate(listed)
    ]
    return Snapshot(
        pa.schema([located(f, partial(_locate, mode)) for f in fields]), files, live_rows
    )


def _locate(mode: str, field: Any) -> tuple[bytes | None, list[str]]:
    notes = (field.metadata or {}) if mode != "none" else {}
    name = notes.get(b"delta.columnMapping.physicalName", b"").decode() or field.name
    return notes.get(b"delta.columnMapping.id") if mode == "id" else None, [name]


def _by_column(actions: Any, group: str) -> dict[str, Any]:
    if group not in actions.schema.names or not actions[group].type.num_fields:
        return {}
    array = actions[group].combine_chunks()
    return dict(zip(array.type.names, array.flatten(), strict=True))


def _name_of(table: str, logged: str) -> str:
    """A shallow clone's files lie in another table, and have a whole URL."""
    path = unquote(logged)
    if path.startswith("file:"):
        return "/" + path.removeprefix("file:").lstrip("/")
    return path.replace("s3a://", "s3://", 1) if "://" in path else posixpath.join(table, path)


@contextmanager
def _errors(name: str, path: str, version: int | None) -> Iterator[None]:
    from deltalake.exceptions import DeltaError

    try:
        with log_errors(path):
            yield
    except DeltaError as error:
        cause = " ".join(str(error).split())[:300]
        way_out = "check input.version (--input-version)" if version is not None else "mend it"
        raise bad_input(name, f"its Delta log cannot be read ({cause}): {way_out}") from None
