"""Pairs become a Parquet file, and the commit gives all parts of an output one schema.

A file has one schema, but a column's type may show only in its last row. So whenever a type widens,
the row groups so far are set aside as a local file, and at the end all are rewritten as one. An
upload cannot be taken back, so a part in S3 begins as a local file, unless its schema is declared.
"""

import math
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kreduce.arrow.carried import is_carried, pack, unpack
from kreduce.arrow.conform import conform
from kreduce.arrow.from_python import check_names
from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.nesting import count_fields
from kreduce.arrow.pair_rows import advice_on_tables, is_many_rows
from kreduce.arrow.rows import RowCopier, arrays_of
from kreduce.arrow.tables import table_of
from kreduce.arrow.types import draft_of_rows, plain_layout, unify
from kreduce.core import CallSink, Sink
from kreduce.formats.interface import Part, PartOptions, Write
from kreduce.formats.parquet.batches import BatchReader
from kreduce.formats.parquet.schema import TOO_DEEP, PartSchema, TooDeepError, unify_parts
from kreduce.model.activity import Activity
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.spec import Compression

ACTIVITY = Activity.WRITING
_ROWS = 4 << 20  # about the memory of the rows that become columns at once
_COLUMN = 4 << 10  # at least this for each column, whose fixed cost enough rows must share
_ROW_GROUP = 16 << 20
_SAMPLE = 4096  # rows, by which to judge whether the values of a column repeat
_FEW = 256  # different values in those rows
_NEARLY = 0.9  # of `max_size`. The footer takes some of the rest
_FLAT_TYPES = pa.DataType, pa.Decimal128Type, pa.TimestampType
_ARRAY = 512  # what an array takes beside its values
_FLATTEN = "flatten it, or turn its inner part into a string with json.dumps"


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (MisfitError, pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        misfit = error if isinstance(error, MisfitError) else MisfitError(str(error))
        way_out = (
            "give each column values of one type, round or convert them in the job, "
            "or declare types that hold them in output_schema"
        )
        problem = str(misfit).partition("\n")[0]
        if "pandas" in sys.modules and re.search(r"\b(double|nan)\b", problem):
            way_out += "; if pandas gave NaN for a missing value, yield None in its place"
        raise TaskError(
            Reason.JOB_ERROR,
            f"cannot write Parquet ({problem}): "
            f"{_FLATTEN if isinstance(error, TooDeepError) else way_out}",
            place=misfit.column,  # not the current record, which only filled the row group
        ) from None


class ParquetPart(Part):
    def __init__(self, file: BinaryIO, options: PartOptions) -> None:
        self._file = file
        self._compression, self._workspace = options.compression, options.workspace
        self._pair_rows, self._max_size = options.pair_rows, options.max_size
        self._declared_schema = schema = options.schema
        self._declared = None if schema is None else pa.struct(schema)
        self._copier = RowCopier()
        self._rows: list[dict[Any, Any]] = []
        self._group = _RowGroup()
        self._draft: Any = None  # of all rows so far
        self._draft_if_empty = pa.struct([])
        self._writer: _Writer | None = None
        self._local_folder = ""
        self._local_files: list[str] = []
        self._cleanup = ExitStack()
        # For `max_size`: what the rows so far took in memory, and what more would fill the part.
        self._grouped, self._room = 0, options.max_size or math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup, suppress(OSError, ValueError):  # after an error, which comes first
            if self._writer:
                self._writer.close()

    def prepare(self, key: Any, value: Any) -> Any:
        """A copy of the pair's row, or a list of arrays with a copy of its table."""
        if is_many_rows(key, value):
            with _explained():
                return list(map(_copy, self._arrays_of(value)))
        try:
            return self._copier.copy(self._pair_rows.row_of(key, value))
        except UnicodeEncodeError as error:
            near = error.object[max(0, error.start - 20) : error.end]
            problem = f"the string {near!a:.80} has half a surrogate pair, and is no UTF-8"
            way_out = (
                'mend it with .encode(errors="replace").decode(), write jsonl, or in a job of one '
                "mapper allow such records with maxBadRecords (--max-bad-records)"
            )
        except RecursionError:
            problem, way_out = TOO_DEEP, _FLATTEN
        except (TypeError, ValueError, OverflowError) as error:
            problem = " ".join(str(error).split())
            way_out = advice_on_tables(value) or "yield strings, numbers, lists and dicts"
        raise TaskError(Reason.JOB_ERROR, f"cannot write Parquet ({problem}): {way_out}")

    def write(self, prepared: Any) -> None:
        if type(prepared) is dict:
            self._rows.append(prepared)
            size = self._copier.size
            if size > self._room or (
                size > _ROWS and size > min(_COLUMN * len(prepared), 8 * _ROWS)
            ):
                self._convert_rows()
            return
        self._convert_rows()
        with _explained():
            for array in prepared:
                self._keep(array, self._draft_of(array))

    def table_sink(self, guarded: Callable[[Write], Write]) -> Sink:
        # A TableStep's sink holds nothing back, so its batches need no copy.
        return CallSink(lambda _, batch: batch, guarded(self._write_batch))

    def _write_batch(self, batch: Any) -> None:
        """A large batch is written at once."""
        with _explained():
            for array in self._arrays_of(batch):
                is_large = array.nbytes > _ROW_GROUP // 2
                self._keep(array if is_large else _copy(array), self._draft_of(array), is_large)

    def finish(self) -> None:
        self._convert_rows()
        with _explained():
            schema = self._schema()
            self._write_group(is_last=True).close(schema.footer())
            if len(self._local_files) == 1:
                with open(self._local_files[0], "rb") as local:
                    shutil.copyfileobj(local, self._file, 1 << 20)
            elif self._local_files:
                rewrite(_opened(self._local_files), self._file, schema, self._compression)

    def _draft_of(self, array: Any) -> Any:
        return draft_of_rows(array) if self._declared is None else self._declared

    def _arrays_of(self, table: Any) -> list[Any]:
        if len(set(table.schema.names)) < table.num_columns:
            raise MisfitError("two columns have one name")
        dtype, schema = self._declared, table.schema
        batches = table.to_batches() if isinstance(table, pa.Table) else [table]
        if dtype is None:
            batches = list(map(pack, batches))
            schema = batches[0].schema if batches else schema
            dtype = pa.struct([(field.name, plain_layout(field.type)) for field in schema])
        else:
            check_names(schema.names, dtype)
        arrays = [conform(batch.to_struct_array(), dtype) for batch in batches if len(batch)]
        return arrays or [pa.nulls(0, dtype)]

    def _convert_rows(self) -> None:
        rows, self._rows, self._copier.size = self._rows, [], 0
        if rows:
            with _explained():
                for array, draft in arrays_of(rows, self._declared):
                    self._keep(array, draft)

    def _keep(self, array: Any, draft: Any, ends_group: bool = False) -> None:
        if not len(array):
            self._draft_if_empty = self._draft_if_empty or draft
            return
        self._draft = draft if self._draft is None else unify(self._draft, draft)
        if self._group.add(array) or ends_group or self._group.size > self._room:
            self._grouped += self._group.size
            self._write_group(is_last=False)
            if self._max_size:
                self._measure()

    def _measure(self) -> None:
        """Only a row group that is written tells its size, so the last ones are made smaller."""
        size = sum(map(os.path.getsize, self._local_files)) or self._file.tell()
        self.is_full = size >= self._max_size * _NEARLY
        self._room = (self._max_size - size) * self._grouped / size

    def _schema(self) -> PartSchema:
        if self._declared is not None:
            return PartSchema(self._declared, self._declared)
        return PartSchema.for_draft(self._draft_if_empty if self._draft is None else self._draft)

    def _write_group(self, is_last: bool) -> "_Writer":
        dtype = self._schema().stored
        if self._writer is None or self._writer.dtype != dtype:
            is_sure = self._declared is not None or is_last
            is_in_place = self._writer is None and (is_sure or self._file.seekable())
            if self._writer:
                self._writer.close()
                self._set_aside()
            target = self._file if is_in_place else self._new_local_file()
            self._writer = _Writer(
                target, self._declared_schema or pa.schema(list(dtype)), self._compression
            )
        self._writer.write(self._group)
        return self._writer

    def _set_aside(self) -> None:
        if not self._local_files:  # so the rows are in the part itself
            self._file.seek(0)
            with open(self._new_local_file(), "wb") as local:
                shutil.copyfileobj(self._file, local, 1 << 20)
            self._file.seek(0)
            self._file.truncate()

    def _new_local_file(self) -> str:
        if not self._local_folder:
            os.makedirs(self._workspace, exist_ok=True)
            folder = tempfile.TemporaryDirectory(dir=self._workspace)
            self._local_folder = self._cleanup.enter_context(folder)
        self._local_files.append(f"{self._local_folder}/{len(self._local_files)}")
        return self._local_files[-1]


class _RowGroup:
    def __init__(self) -> None:
        self._arrays: list[Any] = []
        self.size = 0

    def add(self, array: Any) -> bool:
        """Returns whether the group is full."""
        self._arrays.append(array)
        columns = count_fields(array.type)
        self.size += array.nbytes + _ARRAY * columns
        # The footer, which stays in memory, takes some KiB for each column of each group.
        return bool(self.size > min(max(_ROW_GROUP, columns << 14), 2 * _ROW_GROUP))

    def take(self) -> list[Any]:
        arrays, self._arrays, self.size = self._arrays, [], 0
        return arrays


class _Writer:
    def __init__(
        self, target: BinaryIO | str, schema: Any, compression: str | None, int96: bool = False
    ) -> None:
        self.dtype = pa.struct(schema)
        options = {"compression": compression or "snappy", "store_decimal_as_integer": True}
        self._open = partial(
            pq.ParquetWriter,
            target,
            unpack(table_of([], self.dtype)).schema
            if any(map(is_carried, schema.types))
            else schema,
            use_deprecated_int96_timestamps=int96,
            **options,
        )
        self._writer: Any = None

    def write(self, group: _RowGroup) -> None:
        arrays = [conform(array, self.dtype) for array in group.take()]
        if batches := list(map(pa.RecordBatch.from_struct_array, arrays)):
            table = unpack(pa.Table.from_batches(batches))
            self._writer = self._writer or self._open(
                use_dictionary=_repeating_columns(table), write_batch_size=_rows_at_once(table)
            )
            self._writer.write_table(table)

    def close(self, footer: dict[bytes, bytes] | None = None) -> None:
        self._writer = self._writer or self._open()
        if footer:
            self._writer.add_key_value_metadata(footer)
        self._writer.close()


def _copy(array: Any) -> Any:
    """Job code may go on to change the NumPy array that a column was made from."""
    return pa.concat_arrays([array])


def _repeating_columns(table: Any) -> list[str] | bool:
    """The columns whose values repeat, or True for all. Others gain nothing by a dictionary."""
    is_flat = all(type(dtype) in _FLAT_TYPES for dtype in table.schema.types)
    if len(table) < _SAMPLE or not is_flat:
        return True
    sample = zip(table.schema.names, table.slice(0, _SAMPLE).columns, strict=True)
    return [name for name, column in sample if _repeats(column)]


def _repeats(sample: Any) -> bool:
    """A value that repeats only in the next rows, as after a join, is left to the compression."""
    if (distinct := len(sample.unique())) < _FEW:
        return True
    runs = sum(len(chunk.values) for chunk in pc.run_end_encode(sample).chunks)
    return distinct < 0.98 * runs


def _rows_at_once(table: Any) -> int:
    """More at once are faster to encode, but the writer can end a page only after them."""
    widest = max((column.nbytes for column in table.columns), default=0) / max(1, len(table))
    return max(1024, min(int((256 << 10) / max(1, widest)), 8192))


def schema_of(file: BinaryIO) -> PartSchema | None:
    """A part's schema, or None if the file is damaged."""
    try:
        return PartSchema.of_file(pq.ParquetFile(file))
    except (pa.ArrowInvalid, OSError) as error:
        if getattr(error, "errno", None):
            raise
        return None


def common_schema(schemas: Iterable[Any]) -> PartSchema:
    """Takes that of every part, in their order, also those that are equal."""
    with _explained():
        return unify_parts(schemas)


@_explained()
def rewrite(
    files: Iterable[BinaryIO],
    new: BinaryIO,
    schema: PartSchema,
    compression: Compression | None,
    advance: Callable[[], None] = lambda: None,
) -> None:
    writer = _Writer(new, pa.schema(list(schema.stored)), compression, schema.has_int96)
    group = _RowGroup()
    try:
        for file in files:
            for batch in BatchReader(file):
                advance()
                if group.add(batch.to_struct_array()):
                    writer.write(group)
        writer.write(group)
    finally:
        writer.close(schema.footer())


def _opened(paths: list[str]) -> Iterator[BinaryIO]:
    for path in paths:
        with open(path, "rb") as file:
            yield file
