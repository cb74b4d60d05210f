"""Writes a table from memory as Arrow files, holding one file's rows at a time.

Equal rows give equal files, however they were divided into batches, so that a cache knows them.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import pyarrow as pa

from kreduce.arrow.conform import conform
from kreduce.arrow.frames import RangeIndex, noted_index
from kreduce.arrow.nesting import map_fields
from kreduce.arrow.tables import gathered, no_rows
from kreduce.arrow.types import plain_layout
from kreduce.model.given_tables import file_name
from kreduce_client.errors import UsageError

_FILE_BYTES, _STEP_BYTES = 32 << 20, 1 << 20
_BATCH_ROWS = 8192  # a file is cut between its batches


def write_tables(inputs: Mapping[str, Sequence[Any]], folder: str) -> dict[str, list[str]]:
    """Returns the names of each input's files."""
    os.makedirs(folder, exist_ok=True)
    names = {}
    for input, tables in inputs.items():
        try:
            pieces = (piece for table in tables for piece in _pieces_of(table))
            names[input] = [_write(piece, number, folder) for number, piece in enumerate(pieces)]
        except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
            what = f"the input {input}".rstrip()
            raise UsageError(f"{what} gives no table that Arrow can hold: {error}") from error
    return names


def _write(piece: Any, number: int, folder: str) -> str:
    with pa.ipc.new_file(draft := f"{folder}/draft", piece.schema) as writer:
        for start in range(0, max(1, len(piece)), _BATCH_ROWS):
            writer.write_batch(piece.slice(start, _BATCH_ROWS))
    with open(draft, "rb") as file:
        name = file_name(number, hashlib.file_digest(file, "sha256").hexdigest())
    os.replace(draft, f"{folder}/{name}")
    return name


def _pieces_of(table: Any) -> Iterator[Any]:
    """A record batch for each file, and at least one."""
    reader, has_rows = pa.RecordBatchReader.from_stream(table), False
    if index := noted_index(reader.schema):
        reader = _with_index(reader, index)
    # pandas notes the length of its index, by which one more row would change every file.
    notes = {key: text for key, text in (reader.schema.metadata or {}).items() if key != b"pandas"}
    schema = pa.schema([field.with_type(_layout(field.type)) for field in reader.schema], notes)
    if not schema.names:
        raise UsageError("a table that is given as an input has no columns")
    # A file has one dictionary for each column.
    for _, alike in groupby(_in_steps(reader, schema), _categories):
        has_rows = True
        yield from _cut(gathered(alike, _STEP_BYTES))
    if not has_rows:
        yield no_rows(pa.struct(schema))


def _with_index(reader: Any, index: RangeIndex) -> Any:
    """A named index becomes a column, also where pandas has only noted its range."""

    def batches() -> Iterator[Any]:
        done = 0
        for batch in reader:
            values = index.values[done : (done := done + len(batch))]
            yield batch.append_column(index.name, pa.arange(values.start, values.stop, values.step))

    schema = reader.schema.append(pa.field(index.name, pa.int64()))
    return pa.RecordBatchReader.from_batches(schema, batches())


def _layout(dtype: Any) -> Any:
    """A slice of views or of a dictionary would take the values of all rows into its file."""
    if isinstance(dtype, pa.DictionaryType) and dtype.ordered:
        return pa.dictionary(dtype.index_type, _layout(dtype.value_type), ordered=True)
    if isinstance(dtype, pa.DictionaryType | pa.RunEndEncodedType):
        return _layout(dtype.value_type)
    if pa.types.is_string_view(dtype) or pa.types.is_binary_view(dtype):
        return plain_layout(dtype)
    return map_fields(dtype, _layout)


def _in_steps(batches: Iterable[Any], schema: Any) -> Iterator[Any]:
    for batch in batches:
        step = min(max(16, len(batch) * _STEP_BYTES // max(1, batch.nbytes)), 1 << 16)
        for start in range(0, len(batch), step):
            columns = map(_as_type, batch.slice(start, step).columns, schema.types)
            yield pa.RecordBatch.from_arrays(list(columns), schema=schema)


def _as_type(array: Any, dtype: Any) -> Any:
    if not isinstance(dtype, pa.DictionaryType):
        return conform(array, dtype)
    values = conform(array.dictionary, dtype.value_type)
    return pa.DictionaryArray.from_arrays(array.indices, values, ordered=True)


def _categories(batch: Any) -> list[Any]:
    return [each.dictionary for each in batch.columns if isinstance(each, pa.DictionaryArray)]


def _cut(batches: Iterable[Any]) -> Iterator[Any]:
    """Takes a power of two of rows, so that a small change in their size moves no cut."""
    held: list[Any] = []
    size = 0
    for batch in batches:
        held.append(batch)
        size += batch.nbytes
        while size > _FILE_BYTES:
            table = pa.Table.from_batches(held)
            rows = 1 << (len(table).bit_length() - 1)
            while rows > 1 and table.slice(0, rows).nbytes > _FILE_BYTES:
                rows //= 2
            yield pa.concat_batches(table.slice(0, rows).to_batches())
            held = [each for each in table.slice(rows).to_batches() if len(each)]
            size = sum(each.nbytes for each in held)
    if held:
        yield pa.concat_batches(held)
