"""One version of a table, in the same terms for Delta and for Iceberg."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from kreduce.arrow.nesting import fields_of, with_fields
from kreduce.formats.source import bad_input
from kreduce.model.reasons import TaskError

# A field of a table's schema says in its metadata how to find it in a file: by an id, if both
# have one, or else by any of some names.
ID, NAMES = b"PARQUET:field_id", b"names"


class LoggedFile(NamedTuple):
    name: str
    rows: int  # 0 if the log does not tell
    values: Mapping[str, Any]  # arrays of one value: what its partition has in all its rows
    bounds: Callable[[str], tuple[Any, Any]]  # a column's least and greatest value, or None


class Snapshot(NamedTuple):
    schema: Any
    files: list[LoggedFile]  # the oldest first, so that a cache finds the new ones at the end
    # For those of the named files that have deleted rows: whether each row is still there.
    live_rows: Callable[[set[str]], Iterator[tuple[str, Any]]]
    defaults: Mapping[str, Any] = {}  # as a file's `values`, but only for the files that lack them


class FileNote(msgspec.Struct, array_like=True):
    """What the plan notes on a file's Piece."""

    table: str
    rows: int
    values: bytes  # a batch with one row
    live: bytes  # a batch with a column of bools. Rows beyond its end are live


def located(field: Any, locate: Callable[[Any], tuple[bytes | None, Sequence[str]]]) -> Any:
    """The field with the id and the names that `locate` gives for it, and for each inside it."""
    inner = [located(each, locate) for each in fields_of(field.type)]
    id, names = locate(field)
    dtype = with_fields(field.type, inner) if inner else field.type
    return field.with_type(dtype).with_metadata(
        {NAMES: json.dumps(names)} | ({ID: id} if id else {})
    )


def pack(columns: Mapping[str, Any]) -> bytes:
    if not columns:
        return b""
    batch, file = pa.record_batch(dict(columns)), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd" if len(batch) > 1 else None)
    with pa.ipc.new_stream(file, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    return bytes(file.getvalue())


def unpack(data: bytes) -> dict[str, Any]:
    if not data:
        return {}
    batch = pa.ipc.open_stream(data).read_next_batch()
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def unsupported(table: str, feature: str, way_out: str = "") -> TaskError:
    way_out = way_out or "export it to plain Parquet with Spark, and read that"
    return bad_input(table, f"the table has {feature}, which kreduce cannot follow: {way_out}")
