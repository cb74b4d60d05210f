"""Pairs become a Parquet file, and the parts of one output get one schema.

A file has one schema, but a column's type may show only in its last row. So rows wait in a local
file until the part ends.
"""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import chain
from numbers import Number
from typing import Any, BinaryIO, Self

import pyarrow as pa
import pyarrow.parquet as pq

from kreduce.formats.writing import is_table
from kreduce.reasons import Reason, TaskError
from kreduce.spec import Compression

_ROWS = 1 << 20  # bytes of pickled rows that become a table at once
_ROW_GROUP = 16 << 20
_CONVERSION_ERRORS = (ValueError, TypeError, OverflowError, NotImplementedError)


class ParquetPart:
    def __init__(
        self, file: BinaryIO, compression: Compression | None, schema: Any, workspace: str
    ) -> None:
        self._file = file
        self._compression = compression
        self._given = schema
        self._schema = pa.schema([]) if schema is None else schema
        self._rows: list[bytes] = []
        self._size = 0
        self._tables = 0
        self._spool = tempfile.SpooledTemporaryFile(4 << 20, dir=workspace)  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def add(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        for key, value in pairs:
            if key is None and is_table(value):
                self._convert_rows()
                self._keep(pa.table(value))
                continue
            row = value if key is None and isinstance(value, dict) else {"key": key, "value": value}
            self._rows.append(pickle.dumps(row))  # a copy, of a known size
            self._size += len(self._rows[-1])
            if self._size > _ROWS:
                self._convert_rows()

    def write(self, lines: bytes) -> None:
        raise TypeError("a Parquet part takes pairs, not lines")

    def finish(self) -> None:
        self._convert_rows()
        self._spool.seek(0)
        tables = (pa.ipc.open_stream(self._spool).read_all() for _ in range(self._tables))
        _write(self._file, tables, self._schema, self._compression)

    def _convert_rows(self) -> None:
        rows = [pickle.loads(row) for row in self._rows]
        self._rows, self._size = [], 0
        if not rows:
            return
        columns = {}
        for name in dict.fromkeys(name for row in rows for name in row):
            declared = self._given is not None and name in self._given.names
            with _naming(f"the column {name!r}"):
                values = [row.get(name) for row in rows]
                columns[str(name)] = _column(
                    values, self._given.field(name).type if declared else None
                )
        self._keep(pa.table(columns))

    def _keep(self, table: Any) -> None:
        if self._given is None:
            fields = [(field.name, _plain(field.type)) for field in table.schema]
            self._schema = _unify([self._schema, pa.schema(fields)])
        elif extra := [name for name in table.column_names if name not in self._given.names]:
            raise TaskError(Reason.JOB_ERROR, f"the column {extra[0]!r} is not in output_schema")
        with pa.ipc.new_stream(self._spool, table.schema) as writer:
            writer.write_table(table)
        self._tables += 1


def schema_of(file: BinaryIO) -> Any:
    """None if the file is damaged."""
    try:
        return pq.read_schema(file)
    except (pa.ArrowInvalid, OSError) as error:
        if getattr(error, "errno", None):
            raise
        return None


def common_schema(schemas: Iterable[Any]) -> Any:
    distinct = list(dict.fromkeys(schemas))
    if len(distinct) == 1 and distinct[0].names:
        return distinct[0]
    schema = _unify(distinct)
    return schema if schema.names else pa.schema([("key", pa.string()), ("value", pa.string())])


def rewrite(
    old: BinaryIO,
    new: BinaryIO,
    schema: Any,
    compression: Compression | None,
    advance: Callable[[], None],
) -> None:
    def tables() -> Iterator[Any]:
        file = pq.ParquetFile(old, pre_buffer=False)
        for number in range(file.num_row_groups):
            advance()
            yield file.read_row_group(number, use_threads=False)

    _write(new, tables(), schema, compression)


def _write(file: BinaryIO, tables: Iterable[Any], schema: Any, compression: str | None) -> None:
    with (
        _naming("the rows"),
        pq.ParquetWriter(file, schema, compression=compression or "snappy") as writer,
    ):
        group, size = [], 0
        for table in tables:
            group.append(_conform(table, schema))
            size += group[-1].nbytes
            if size > _ROW_GROUP:
                writer.write_table(pa.concat_tables(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.concat_tables(group))


def _conform(table: Any, schema: Any) -> Any:
    columns = []
    for field in schema:
        with _naming(f"the column {field.name!r}"):
            if field.name in table.column_names:
                columns.append(table[field.name].cast(field.type))
            else:
                columns.append(pa.nulls(len(table), field.type))
    return pa.Table.from_arrays(columns, schema=schema)


def _column(values: list[Any], kind: Any) -> Any:
    try:
        column = pa.array(values, kind)
        _check_fit(values, column.type)
        return column
    except _CONVERSION_ERRORS:
        if kind is not None or not all(isinstance(value, tuple | None) for value in values):
            raise
    # A list holds one type, so a tuple such as ("a", 1) becomes a struct.
    structs = [v if v is None else {f"_{at}": x for at, x in enumerate(v, 1)} for v in values]
    return _column(structs, None)


def _check_fit(values: list[Any], kind: Any) -> None:
    """In silence, pyarrow would cut 1.5 to 1, drop a field, or take 5 beside a date for a date."""
    examples = {type(value): value for value in values if value is not None}
    if pa.types.is_struct(kind):
        rows = [value for value in values if isinstance(value, dict)]
        for name in {name for row in rows for name in row}:
            if name not in kind.names:
                raise ValueError(f"the field {name!r} is not in {kind}")
            _check_fit([row.get(name) for row in rows], kind.field(name).type)
    elif isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        if str in examples:
            raise TypeError(f"{examples[str]!r:.40} is not a list")
        lists = (value for value in values if isinstance(value, list | tuple | set))
        _check_fit(list(chain.from_iterable(lists)), kind.value_type)
    elif pa.types.is_integer(kind):
        if examples.keys() - {int}:
            for value in values:
                if isinstance(value, Number) and value % 1:  # type: ignore[operator]
                    raise ValueError(f"{value} is not a whole number")
    elif pa.types.is_date(kind) and datetime in examples:
        raise TypeError(f"{examples[datetime]} is not a date")
    elif pa.types.is_timestamp(kind) and _mixes_zones(values):
        raise TypeError("some datetimes have a time zone, and some have none")
    elif len(examples) > 1 and not pa.types.is_nested(kind):
        schemas = [pa.schema([("value", pa.infer_type([value]))]) for value in examples.values()]
        pa.unify_schemas(schemas, promote_options="permissive")


def _mixes_zones(values: list[Any]) -> bool:
    return len({value.tzinfo is None for value in values if isinstance(value, datetime)}) > 1


def _plain(kind: Any) -> Any:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _unify(schemas: list[Any]) -> Any:
    with _naming("the rows"):
        return pa.unify_schemas(schemas, promote_options="permissive")


@contextmanager
def _naming(what: str) -> Iterator[None]:
    try:
        yield
    except _CONVERSION_ERRORS as error:
        cause = str(error).partition("\n")[0]
        raise TaskError(
            Reason.JOB_ERROR,
            f"cannot write {what} as Parquet ({cause}): "
            "give each column values of one type, or declare the types in output_schema",
        ) from None
