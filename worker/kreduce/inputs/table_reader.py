"""Reads an input as batches with the columns and types of its plan, and applies its `where`."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.arrow.carried import pack, unpack
from kreduce.arrow.conform import conform
from kreduce.arrow.misfit import InField, MisfitError
from kreduce.arrow.names import recased
from kreduce.arrow.tables import by_halves, common_type, in_steps, table_layout
from kreduce.arrow.to_python import rows_of
from kreduce.formats.interface import FileFormat, Read, TableRequest
from kreduce.formats.row_batches import with_folder_columns
from kreduce.formats.source import Batch, MisfitValueError, Skip, Source, from_row
from kreduce.inputs.hive import as_text
from kreduce.inputs.where import compared_as, fitted, matches
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.table_options import TableOptions, TablePlan

if TYPE_CHECKING:
    from kreduce.inputs.spellings import Spellings


class TableReader:
    """Reads one task's tables. Each Batch holds one record batch, of about `size` bytes or less."""

    def __init__(self, options: TableOptions, plan: TablePlan, size: int) -> None:
        self._options = options
        self._size = size
        self._set_fields(pa.ipc.read_schema(pa.py_buffer(plan.schema)))
        changed = pa.ipc.read_schema(pa.py_buffer(plan.where_schema)) if plan.where_schema else ()
        compared = self._fields | {field.name: field for field in changed}
        self._compared = [compared[name] for name in plan.where_columns]
        if options.where is not None:
            self._options = replace(options, where=fitted(options.where, pa.struct(self._compared)))
        self._declared = {field.name: field.type for field in options.schema or ()}
        self._wanted = None if options.columns is None else list(self._fields)
        self._readers: dict[FileFormat, Read] = {}
        self.planned = pa.struct(list(self._fields.values()))  # with what only `where` needs
        self.dtype = pa.struct([self._fields[name] for name in options.columns or self._fields])

    @property
    def where(self) -> Any:
        return self._options.where

    @property
    def keeps_stored_types(self) -> bool:
        """Whether a file that has the planned columns needs no value to be converted."""
        is_compared_as_is = all(f.type == self._fields[f.name].type for f in self._compared)
        return is_compared_as_is and self._declared.keys().isdisjoint(self._fields)

    def narrow(self, names: list[str]) -> None:
        """Reads only these columns, if the plan has seen them all."""
        if set(names := recased(names, self._fields)) <= self._fields.keys():
            self._options = replace(self._options, columns=names)
            self._wanted = list(dict.fromkeys([*names, *(field.name for field in self._compared)]))
            self._set_fields([self._fields[name] for name in self._wanted])

    def _set_fields(self, fields: Iterable[Any]) -> None:
        self._fields = {field.name: field for field in fields}
        self._schema = pa.schema(field.remove_metadata() for field in self._fields.values())
        self._required = [field.name for field in self._schema if not field.nullable]

    def read(
        self,
        source: Source,
        format: FileFormat,
        reopen: Callable[[], AbstractContextManager[Source]],
    ) -> Iterator[Batch]:
        """`reopen` gives the whole file once more."""
        from kreduce.inputs.spellings import (
            Spellings,  # slow to load, and no engine's scan needs it
        )

        first: list[Any] = []  # the file's first batch, which mostly settles its spellings

        def from_the_start() -> Generator[Any, None, None]:
            yield from (given := list(first))
            seen = sum(map(len, given))
            with reopen() as whole:
                request = self._request(format)._replace(
                    columns=list(self._declared), where=None, where_fields=()
                )
                for batch in format.table_reader(request)(whole):
                    rows = batch.values[0]
                    if seen < len(rows):
                        yield self._named(rows.slice(seen))
                    seen = max(0, seen - len(rows))

        def may_have_decimal_commas() -> bool:
            with reopen() as whole:
                return format.may_have_decimal_commas(whole)

        folders = [as_text(c) if c.name in self._declared else c for c in source.folder_columns]
        source = replace(source, folder_columns=folders)
        if format not in self._readers:
            self._readers[format] = format.table_reader(self._request(format))
        # `columns` may leave out a column with a sign, and `where` Parquet's first rows.
        begins_whole = (
            not source.piece.start
            and self._declared.keys() <= self._fields.keys()
            and (format.is_text or self._options.where is None)
        )
        with closing(from_the_start()) as batches:
            spellings = Spellings(source, self._declared, batches, may_have_decimal_commas)
            for batch in self._readers[format](source):
                if not folders and self._is_as_planned(batch.values[0]):
                    yield self._filtered(batch)
                    continue
                width = batch.values[0].num_columns
                rows = self._named(with_folder_columns(batch.values[0], folders))
                if begins_whole and not first:
                    first.append(rows.select(range(width)))
                of_folders = rows.schema.names[width:]
                convert = partial(self._typed, rows, format, spellings, of_folders)
                reject = partial(_reject, source, batch.place, rows)
                for start, typed in by_halves(convert, 0, len(rows), reject):
                    yield self._filtered(Batch(batch.key, [typed], from_row(start, batch.place)))

    def _is_as_planned(self, rows: Any) -> bool:
        """Whether `_named` and `_typed` would leave the rows as they are, as is usual."""
        if self._declared or not rows.schema.equals(self._schema, check_metadata=True):
            return False
        return not any(rows.column(name).null_count for name in self._required)

    def _request(self, format: FileFormat) -> TableRequest:
        options, names = self._options, self._names_in(format)
        return TableRequest(
            names, options.schema, self._size, options.where, self._compared, self.planned
        )

    def _names_in(self, format: FileFormat) -> list[str] | None:
        """The columns to read. None takes in those that the plan did not see, as in JSON."""
        return list(self._fields) if format.tells_its_columns else self._wanted

    def _named(self, rows: Any) -> Any:
        rows, names = pack(rows), recased(rows.schema.names, self._fields)
        return rows if names == rows.schema.names else rows.rename_columns(names)

    def _typed(
        self,
        rows: Any,
        format: FileFormat,
        spellings: "Spellings",
        of_folders: Collection[str],
        start: int,
        end: int,
    ) -> Any:
        """While JSON is surveyed, it may have columns and wider types that the plan did not see."""
        rows, fields = rows.slice(start, end - start), self._fields
        own = dict(zip(rows.schema.names, rows.columns, strict=True))
        if self._names_in(format) is None and not own.keys() <= fields.keys():
            fields = fields | {
                name: pa.field(name, pa.null()) for name in own if name not in fields
            }
        arrays, schema, layout = [], [], table_layout(rows.schema)
        for name, field in fields.items():
            array = own[name] if name in own else pa.nulls(len(rows))
            with InField(name):
                if name in self._declared:
                    if name in of_folders:  # whose names are not spelled as the file's cells
                        from kreduce.arrow.declared import as_declared

                        array = as_declared(array, self._declared[name])
                    else:
                        array = spellings.typed(name, array)
                    if array.null_count and not field.nullable:
                        raise MisfitError("a value is missing, and its type allows no null")
                elif array.type != field.type:
                    is_all_null = array.null_count == len(array)
                    dtype = (
                        field.type if is_all_null else common_type(field.type, layout[name].type)
                    )
                    array = conform(array, dtype)
            arrays.append(array)
            schema.append(pa.field(name, array.type, field.nullable or array.null_count > 0))
        if not arrays:
            return rows
        return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(schema))

    def _comparable(self, rows: Any) -> Any:
        for field in self._compared:
            if field.type != self._fields[field.name].type:
                at = rows.schema.get_field_index(field.name)
                rows = rows.set_column(at, field.name, compared_as(rows[at], field.type))
        return rows

    def _filtered(self, batch: Batch) -> Batch:
        rows, where = batch.values[0], self._options.where
        if where is None:
            return batch
        names = self._options.columns or rows.schema.names
        try:
            mask = matches(where, self._comparable(rows))
        except (pa.ArrowException, MisfitError) as error:
            message = f"`where` cannot be applied: {error}".partition("\n")[0]
            raise TaskError(Reason.JOB_ERROR, message, place=batch.place(0)) from None
        chosen, left_out = rows.select(names), len(rows) - mask.true_count
        if not left_out:
            return batch._replace(values=[chosen])

        def place(row: int) -> str:
            return batch.place(pc.indices_nonzero(mask)[row].as_py())

        return Batch(batch.key, [_keep(chosen, mask)], place, left_out)


def as_rows(skip: Skip, batch: Batch) -> Iterator[Batch]:
    """For a plain Step: the batch's rows as dicts."""
    rows, left_out = batch.values[0], batch.left_out

    def reject(row: int, error: Exception) -> None:
        way_out = "read it in a TableStep, or skip such rows with maxBadRecords (--max-bad-records)"
        problem = f"a value has no form in Python ({error}): {way_out}"
        skip(MisfitValueError(batch.place(row), problem), "")

    for start, dicts in in_steps(rows, lambda start, end: rows_of(rows[start:end]), reject):
        yield Batch(batch.key, dicts, from_row(start, batch.place), left_out)
        left_out = 0


def as_batches(batch: Batch) -> Batch:
    """For a plain Step that takes record batches."""
    rows = unpack(pa.table(batch.values[0]), for_job_code=True)
    return batch._replace(values=rows.to_batches() or batch.values)


def _keep(rows: Any, mask: Any) -> Any:
    """A batch's filter copies row by row. A column's copies whole runs, which is faster if long."""
    if mask.true_count < 0.75 * len(rows) or not rows.num_columns:
        return rows.filter(mask)
    columns = [each.filter(mask) for each in rows.columns]
    return pa.RecordBatch.from_arrays(columns, schema=rows.schema)


def _reject(
    source: Source, place: Callable[[int], str], rows: Any, row: int, error: Exception
) -> None:
    way_out = (
        "give the Input a `schema` with a type that holds it, such as a string that a mapper"
        " parses, or skip such rows with maxBadRecords (--max-bad-records)"
    )
    record = ""
    with suppress(ValueError, OverflowError):
        record = ascii(rows_of(rows.slice(row, 1))[0])
    source.skip(MisfitValueError(place(row), f"{error}: {way_out}"), record)
