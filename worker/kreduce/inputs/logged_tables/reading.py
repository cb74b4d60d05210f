"""Reads a table's Parquet file as its log means it: with today's columns, and its live rows."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from kreduce.arrow.conform import conform
from kreduce.arrow.misfit import InField, MisfitError
from kreduce.arrow.names import recased
from kreduce.arrow.nesting import (
    children_of,
    fields_of,
    lengths_of,
    make_lists,
    make_structs,
    null_mask,
    with_fields,
)
from kreduce.arrow.tables import Columns, table_layout
from kreduce.formats.interface import FileColumns, LookInto, Read, TableRequest
from kreduce.formats.parquet import Parquet
from kreduce.formats.parquet.reading import stored_schema
from kreduce.formats.source import Batch, DamagedFileError, FolderColumn, Piece, Source, bad_input
from kreduce.inputs.logged_tables.snapshot import ID, NAMES, FileNote, unpack
from kreduce.model.place import number_of
from kreduce.model.spec import InputSpec


class LoggedParquet(Parquet):
    def __init__(self, schemas: Mapping[str, bytes]) -> None:
        super().__init__("parquet")
        self._schemas = schemas

    def all_columns(self) -> list[Columns]:
        """Of each table, also of one that has no file."""
        return [_columns_of(schema) for schema in self._schemas.values()]

    def survey(self, files: list[Piece], options: InputSpec, look_into: LookInto) -> list[str]:
        for file in (file for file in files if not file.size):
            raise DamagedFileError(
                file.name, "is empty, though its table's log lists it: restore it"
            )
        return []

    def columns(self, source: Source, request: TableRequest) -> FileColumns:
        note = msgspec.msgpack.decode(source.piece.logged, type=FileNote)
        return FileColumns({_columns_of(self._schemas[note.table]): source.name}, note.rows)

    def table_reader(self, request: TableRequest) -> Read:
        return lambda source: self._read(source, request)

    def _read(self, source: Source, request: TableRequest) -> Iterator[Batch]:
        note = msgspec.msgpack.decode(source.piece.logged, type=FileNote)
        fields, in_file = list(_schema(self._schemas[note.table])), list(stored_schema(source))
        if not any(_note(f, ID) for f in in_file) and not any(map(_names_of, fields)):
            problem = "has no field ids, and its table no name mapping: write it again with Spark"
            raise bad_input(source.name, problem)
        if request.columns is not None:
            names = recased(request.columns, [field.name for field in fields])
            fields = [field for field in fields if field.name in names]
        found = {field.name: _stored(field, in_file) for field in fields}
        stored = {name: in_file[at] for name, at in found.items() if at is not None}
        values = {name: value for name, value in unpack(note.values).items() if name not in stored}
        live = unpack(note.live).get("live")
        dtype = table_layout(map(_plain, fields))
        # The file's own statistics rule rows out only under the names and types that `where` has.
        keeps_meaning = all(
            (own := stored.get(field.name)) is not None and own.name == field.name
            if field.name not in values
            else all(each.name != field.name for each in in_file)
            for field in request.where_fields
        )
        own_request = TableRequest([each.name for each in stored.values()], None, request.size)
        if keeps_meaning:
            own_request = own_request._replace(
                where=request.where, where_fields=request.where_fields
            )
        constants = [FolderColumn(name, None, "string", None) for name in values]
        for batch in super().table_reader(own_request)(replace(source, folder_columns=constants)):
            rows, arrays = batch.values[0], []
            try:
                for field, plain in zip(fields, dtype, strict=True):
                    with InField(field.name):
                        if own := stored.get(field.name):
                            array = _as_logged(rows[own.name], own.type, field.type, plain.type)
                        elif field.name in values:
                            array = pa.repeat(conform(values[field.name], plain.type)[0], len(rows))
                        else:
                            array = pa.nulls(len(rows), plain.type)
                    arrays.append(array)
            except MisfitError as error:
                problem = f"does not fit its table's schema ({error}): write it again"
                raise bad_input(source.name, problem) from None
            rows = pa.RecordBatch.from_struct_array(make_structs(dtype, arrays, len(rows)))
            yield _only_live(batch._replace(values=[rows]), live)


@cache
def _schema(stored: bytes) -> Any:
    return pa.ipc.read_schema(pa.py_buffer(stored))


@cache
def _columns_of(stored: bytes) -> Columns:
    return Columns(table_layout(map(_plain, _schema(stored))))


def _plain(field: Any) -> Any:
    """The field without our notes. Old files may lack what a schema requires, so null fits."""
    inner = list(map(_plain, fields_of(field.type)))
    if isinstance(field.type, pa.MapType):
        inner[0] = inner[0].with_nullable(False)
    return pa.field(field.name, with_fields(field.type, inner) if inner else field.type)


def _note(field: Any, key: bytes) -> bytes | None:
    return (field.metadata or {}).get(key)


def _names_of(field: Any) -> list[str]:
    return list(json.loads(field.metadata[NAMES]))


def _stored(field: Any, in_file: Sequence[Any]) -> int | None:
    """Which of a file's fields holds one of the table's. A name may have been another's once."""
    keys: list[Any] = [_note(each, ID) for each in in_file]
    wanted: list[Any] = [_note(field, ID)]
    if not (wanted[0] and any(keys)):
        wanted = _names_of(field)
        keys = recased((each.name for each in in_file), wanted)
    return next((at for at, key in enumerate(keys) if key in wanted), None)


def _as_logged(array: Any, stored: Any, logged: Any, plain: Any) -> Any:
    """An array of the type `stored` as `plain`, with the fields inside it where `logged` says."""
    fields, own, targets = fields_of(logged), fields_of(stored), fields_of(plain)
    is_struct = isinstance(logged, pa.StructType)
    if not (fields and own) or is_struct != isinstance(stored, pa.StructType):
        return conform(array, plain)
    inner = children_of(array)
    places = [_stored(field, own) for field in fields] if is_struct else range(len(fields))
    children = [
        pa.nulls(len(array), target.type)
        if at is None
        else _as_logged(inner[at], own[at].type, field.type, target.type)
        for at, field, target in zip(places, fields, targets, strict=True)
    ]
    if is_struct:
        return make_structs(plain, children, len(array), null_mask(array))
    items = (
        children[0] if len(children) == 1 else pa.StructArray.from_arrays(children, fields=targets)
    )
    return make_lists(plain, items, lengths_of(array), null_mask(array))


def _only_live(batch: Batch, live: Any) -> Batch:
    rows = batch.values[0]
    if live is None or not len(rows):
        return batch
    mask = live.slice(min(number_of(batch.place(0)) - 1, len(live)), len(rows))
    mask = pa.concat_arrays([mask, pa.repeat(True, len(rows) - len(mask))])
    place: Callable[[int], str] = batch.place
    return Batch(
        batch.key, [rows.filter(mask)], lambda row: place(pc.indices_nonzero(mask)[row].as_py())
    )
