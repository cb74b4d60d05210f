"""Which `name=value` folder of a partitioned output a row goes to, and what is left of the row."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from kreduce.arrow.pair_rows import is_table
from kreduce.core.foreign import builtin_scalar
from kreduce.formats.hive_names import folder_name, parse_folder
from kreduce.formats.interface import FileFormat
from kreduce.model.activity import Activity
from kreduce.model.reasons import Reason, TaskError

ACTIVITY = Activity.WRITING

MAX_FOLDERS = 100_000
_MAX_NAME = 255  # bytes, on nearly every file system
_TABLE_SIZE = 8 << 20
_Pair = tuple[Any, Any]
_TYPES = {str: "string", bool: "bool", float: "double", date: "date32[day]", UUID: "uuid"}


def _type_of(value: Any) -> str | None:
    """The name of the type that Parquet output would give the value."""
    value = value if type(value) in _TYPES else builtin_scalar(value)
    if type(value) in _TYPES or value is None:
        return _TYPES.get(type(value))
    if isinstance(value, int) and -(1 << 63) <= value < 1 << 63:
        return "int64"
    from kreduce.arrow.folder_types import name_of
    from kreduce.arrow.from_python import infer
    from kreduce.arrow.rows import RowCopier
    from kreduce.arrow.types import settle

    with suppress(ValueError, TypeError):
        return name_of(settle(infer([RowCopier().copy(value)])))
    return "string"


def without_columns(schema: Any, columns: Sequence[str]) -> Any:
    """A declared schema as the files have it."""
    for name in columns:
        if schema is not None and name in schema.names:
            schema = schema.remove(schema.names.index(name))
    return schema


def too_many_folders(output: str) -> TaskError:
    return TaskError(
        Reason.LIMIT_EXCEEDED,
        f"{output} would have over {MAX_FOLDERS:,} folders: partition it by a column with fewer"
        " values, such as a day in place of a time",
    )


class Partitioner:
    def __init__(self, columns: Sequence[str], format: FileFormat, output: str) -> None:
        """`output` names the output in messages."""
        self._columns = columns
        self._format = format
        self._output = output
        self._folders: dict[tuple[str | None, ...], str] = {}
        self.types: dict[str, set[str]] = {column: set() for column in columns}  # seen so far

    def split(self, key: Any, value: Any) -> Iterator[tuple[str, _Pair]]:
        """Folders, each ending in a slash, with the pair to write there. A table may have many."""
        if key is None and is_table(value):
            yield from self._split_table(value)
            return
        is_row = key is None and isinstance(value, dict)
        row = value if is_row else {"key": key, "value": value}
        self._check_columns(row)
        rest = {name: cell for name, cell in row.items() if name not in self._columns}
        for column in self._columns:
            if name := _type_of(row[column]):
                self.types[column].add(name)
        if not (is_row or self._format.writes_rows):
            yield self._folder(row), (rest.get("key"), rest.get("value"))
        else:
            yield self._folder(row), (None, rest)

    def _split_table(self, table: Any) -> Iterator[tuple[str, _Pair]]:
        import pyarrow as pa

        from kreduce.arrow.tables import plain_batches

        self._check_columns(table.schema.names)
        for whole in table.to_batches() if isinstance(table, pa.Table) else [table]:
            for batch in filter(len, plain_batches(whole, _TABLE_SIZE)):
                rest = batch.drop_columns(self._columns)
                for folder, rows in self._rows_by_folder(batch.select(self._columns)):
                    yield folder, (None, rest.take(rows))

    def _rows_by_folder(self, values: Any) -> Iterator[tuple[str, Any]]:
        import pyarrow as pa
        import pyarrow.compute as pc

        from kreduce.arrow.folder_types import name_of
        from kreduce.arrow.to_python import rows_of

        keys = [getattr(column, "storage", column) for column in values.columns]
        for field, column in zip(values.schema, keys, strict=True):
            if column.type.num_fields:
                raise self._refuse(f"{field.name} is nested: make it a string, a number or a date")
            if column.null_count < len(column):
                self.types[field.name].add(name_of(field.type))
        names = [str(at) for at in range(values.num_columns)]
        numbered = pa.table([*keys, pa.arange(0, len(values))], [*names, "row"])
        groups = numbered.group_by(names, use_threads=False).aggregate([("row", "list")])
        try:
            distinct = rows_of(values.take(pc.list_element(groups["row_list"], 0).combine_chunks()))
        except (ValueError, OverflowError) as error:
            problem = f"no folder can be named after a value ({error}): cast its column to a string"
            raise self._refuse(problem) from None
        for row, rows in zip(distinct, groups["row_list"], strict=True):
            yield self._folder(row), rows.values

    def _check_columns(self, names: Any) -> None:
        for column in self._columns:
            if column not in names:
                raise self._refuse(
                    f"a row has no column {column!r}, only {', '.join(map(str, names)):.200}:"
                    " yield None, row with that column in each row, None where it has no value"
                )
        if self._format.has_one_schema and len(names) == len(self._columns):
            raise self._refuse(
                "a row has no other column, and a file of columns needs one: add one"
            )

    def _folder(self, row: dict[Any, Any]) -> str:
        texts = tuple([self._text(column, row[column]) for column in self._columns])
        if texts not in self._folders:
            if len(self._folders) == MAX_FOLDERS:
                raise too_many_folders(self._output)
            self._folders[texts] = "".join(map(self._name, self._columns, texts))
        return self._folders[texts]

    def _text(self, column: str, value: Any) -> str | None:
        if type(value) is str:
            return value
        value = builtin_scalar(value)
        if value is None or isinstance(value, str):
            return None if value is None else str.__str__(value)
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, int):
            return str(int(value))
        if isinstance(value, float | Decimal | date | time | UUID):
            return str(value)
        raise self._refuse(f"{column} is {value!r:.60}: make it a string, a number or a date")

    def _name(self, column: str, text: str | None) -> str:
        name = folder_name(column, text)
        encoded = name.encode(errors="replace")
        if len(encoded) > _MAX_NAME or parse_folder(encoded.decode()) != (column, text):
            raise self._refuse(
                f"no folder can be named after the {column} {text!a:.60}, which is too long, no"
                " UTF-8, or Hive's word for null: shorten or replace it in the job"
            )
        return f"{name}/"

    def _refuse(self, problem: str) -> TaskError:
        by = ", ".join(self._columns)
        return TaskError(Reason.JOB_ERROR, f"{self._output} is partitioned by {by}, and {problem}")
