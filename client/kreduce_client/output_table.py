"""Reads an output's parts as one table, or as a stream of record batches."""

import atexit
import io
import posixpath
import sys
import tempfile
import weakref
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from kreduce.formats.by_extension import is_table_file, tables_of_part
from kreduce.formats.compression import compression_of, extension_of
from kreduce.formats.decompression import decompressed
from kreduce.formats.row_batches import with_folder_columns
from kreduce.formats.source import FolderColumn
from kreduce.inputs.hive import FolderColumns
from kreduce.model.reasons import TaskError
from kreduce.output.folder import SUCCESS
from kreduce.output.partition_types import noted_types
from kreduce.storage import Entry, storage_at
from kreduce_client.errors import KreduceError
from kreduce_client.transfers import explained

_TEXT_BYTES = 1 << 20
_TEXT = "", ".txt"
_ALIKE = *_TEXT, ".csv", ".parquet"  # all parts of such an output have one schema
_open_streams = weakref.WeakSet[Generator[Any, None, None]]()


class Part(NamedTuple):
    name: str  # its path in the output
    entry: Entry
    folder_columns: Sequence[FolderColumn] = ()


def parts_among(files: Mapping[str, Entry]) -> Iterator[Part]:
    """The folders of a partitioned output give their columns, as they do for an input."""
    parts = {name: entry for name, entry in files.items() if entry.name.startswith("part-")}
    # That of a job which added to an output lies elsewhere.
    marker = files.get(SUCCESS)  # which a Delta table lacks
    types = noted_types(posixpath.dirname(marker.path)) if marker else {}
    folders = FolderColumns.find([""], parts, lambda _: types)
    return (Part(name, entry, folders.of(name)) for name, entry in parts.items())


def read_table(parts: Iterable[Part]) -> Any:
    with _reading():
        tables = [pa.table(batch) for part in parts for batch in _batches_of(part)]
        return pa.concat_tables(tables or [pa.table({})], promote_options="permissive")


def read_batches(parts: Iterator[Part]) -> Any:
    _open_streams.add(stream := _stream(parts))
    return pa.RecordBatchReader.from_batches(next(stream), stream)


@atexit.register
def _close_streams() -> None:
    """One that was left unread may hold a helper pod. Later, no thread could remove that."""
    for stream in list(_open_streams):
        stream.close()


def _stream(parts: Iterator[Part]) -> Generator[Any, None, None]:
    """Gives the schema, and then the batches."""
    with _reading():
        first = next(parts, None)
        every = chain([first] if first else [], parts)
        batches: Iterator[Any] = (batch for part in every for batch in _batches_of(part))
        if first and extension_of(first.name) not in _ALIKE:
            batches = _with_one_schema(batches)
        batch = next(batches, pa.record_batch({}))
        yield batch.schema
        yield from filter(len, chain([batch], batches))


def _with_one_schema(batches: Iterable[Any]) -> Iterator[Any]:
    """The last row may bring a new column or type, so the others wait for it on disk."""
    schema, count = pa.schema([]), 0
    with tempfile.TemporaryFile() as file:
        for batch in batches:
            schema = pa.unify_schemas([schema, batch.schema], promote_options="permissive")
            count += 1
            with pa.ipc.new_stream(file, batch.schema) as writer:
                writer.write_batch(batch)
        file.seek(0)
        yield pa.RecordBatch.from_pylist([], schema)
        for _ in range(count):
            tables = [schema.empty_table(), pa.ipc.open_stream(file).read_all()]
            yield from pa.concat_tables(tables, promote_options="permissive").to_batches()


@contextmanager
def _reading() -> Iterator[None]:
    try:
        with explained():
            yield
    except (TaskError, UnicodeError, pa.ArrowException) as error:
        way_out = "write it as Parquet, or read its files"
        raise KreduceError(f"the output makes no table ({error}): {way_out}") from error


def _batches_of(part: Part) -> Iterator[Any]:
    name, entry = part.name, part.entry
    if not (is_table_file(name) or extension_of(name) in _TEXT):
        raise KreduceError(
            f"kreduce cannot read {name}, which is the job's own kind of file: open the output's"
            " files yourself, or save them with `kreduce output -o`"
        )
    with storage_at(entry.path).open(entry.path, entry) as stored:
        codec = compression_of(name)
        file = decompressed(stored, codec, name, sys.maxsize) if codec else stored
        batches = tables_of_part(name, file, entry.size) if is_table_file(name) else _lines(file)
        for batch in batches:
            yield with_folder_columns(batch, part.folder_columns)


def _lines(file: BinaryIO) -> Iterator[Any]:
    """At least one batch."""
    text, lines = io.TextIOWrapper(file, encoding="utf-8", newline="\n"), None
    while lines != []:
        lines = [line.removesuffix("\n") for line in text.readlines(_TEXT_BYTES)]
        yield pa.record_batch({"line": pa.array(lines, pa.string())})
