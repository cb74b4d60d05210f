"""What a Parquet file says of its columns beyond the types that pyarrow gives them."""

import json
from collections.abc import Callable, Collection, Iterator
from typing import Any

import pyarrow as pa

from kreduce.arrow.conform import conform
from kreduce.arrow.frames import noted_index, pandas_note
from kreduce.arrow.misfit import InField
from kreduce.arrow.names import recased
from kreduce.arrow.nesting import fields_of, map_fields
from kreduce.formats.parquet import geo, legacy_calendar
from kreduce.formats.parquet.batches import BatchReader

_Change = Callable[[Any], Any]


class Meanings:
    """`refusals` has the columns that would lose their meaning, but for `declared` ones."""

    def __init__(
        self, reader: BatchReader, wanted: Collection[str] | None, declared: Collection[str]
    ) -> None:
        whole = reader.whole_schema
        self._notes = reader.metadata.metadata or {}
        self._is_from_arrow = "parquet-cpp" in (reader.metadata.created_by or "")
        self._changes: dict[str, list[_Change]] = {}
        self._field_notes = geo.notes_in_footer(whole)
        self.refusals: dict[str, str] = {}  # by column
        self._zones = _zones_of_pandas(whole)
        for field in reader.schema:
            if wanted is None or field.name in wanted:
                self._look_at(field, reader.leaves_of(field.name), whole)
        self.refusals = {name: why for name, why in self.refusals.items() if name not in declared}
        index = noted_index(whole)
        # As pandas does, it passes over a note that was made for other rows.
        is_valid = index and len(index.values) == reader.metadata.num_rows
        is_wanted = index and (wanted is None or index.name in recased(wanted, [index.name]))
        self._index = index if is_valid and is_wanted else None

    @property
    def changed(self) -> set[str]:
        """The columns of whose values the file's statistics tell nothing."""
        return {*self._changes, *([self._index.name] if self._index else ())}

    @property
    def are_as_stored(self) -> bool:
        return not (self.changed or self.refusals or self._field_notes)

    def change(self, batch: Any, but: Collection[str] = ()) -> Any:
        """The batch with the values that the file means. Raises MisfitError."""
        for at, field in enumerate(batch.schema) if self._changes else ():
            for change in () if field.name in but else self._changes.get(field.name, ()):
                with InField(field.name):
                    array = change(batch.column(at))
                batch = batch.set_column(at, field.with_type(array.type), array)
        return batch

    def apply(self, batch: Any, rows_before: int, but: Collection[str] = ()) -> Any:
        """Also notes geometry, and adds pandas' index."""
        batch, names = self.change(batch, but), batch.schema.names
        for name in self._field_notes.keys() & names:
            if not isinstance((field := batch.field(name)).type, pa.BaseExtensionType):
                field = field.with_metadata(self._field_notes[name])
                batch = batch.set_column(names.index(name), field, batch[name])
        if self._index:
            own = self._index.values[rows_before : rows_before + len(batch)]
            batch = batch.append_column(self._index.name, pa.array(own, pa.int64()))
        return batch

    def _look_at(self, field: Any, leaves: list[Any], whole: Any) -> None:
        name, changes = field.name, []
        kinds = [leaf.logical_type.type for leaf in leaves]
        if "ENUM" in kinds:
            dtype = _with_text(field.type, iter(kinds))
            changes.append(lambda array: conform(array, dtype))
        if kinds[0] in ("GEOMETRY", "GEOGRAPHY") and not field.type.num_fields:
            self._field_notes.setdefault(name, geo.note_of_type(leaves[0].logical_type, whole))
        is_int96 = any(leaf.physical_type == "INT96" for leaf in leaves)
        has_dates = is_int96 or {"DATE", "TIMESTAMP"} & {*kinds}
        if has_dates and legacy_calendar.is_used(self._notes, is_int96):
            changes.append(legacy_calendar.as_gregorian)
        if pa.types.is_timestamp(field.type) and (zone := self._zones.get(name)):
            changes.append(lambda array: array.view(pa.timestamp(array.type.unit, zone)))
        if changes:
            self._changes[name] = changes
        if any(leaf.converted_type == "INTERVAL" for leaf in leaves):
            self.refusals[name] = "an INTERVAL"
        elif _has_variant(field.type):
            self.refusals[name] = "a VARIANT"
        elif not self._is_from_arrow and b"ARROW:schema" not in self._notes:
            # Arrow's writers long marked every time so, though Arrow's times have no zone.
            times = (leaf.logical_type for leaf in leaves if leaf.logical_type.type == "TIME")
            if any(json.loads(time.to_json())["isAdjustedToUTC"] for time in times):
                self.refusals[name] = "a time with a zone"


def refusal(name: str, what: str) -> str:
    return (
        f"the column {name!r} is {what}, which would lose its meaning: leave it out of the Input's"
        " `columns`, write it as text, or give it its stored type in `schema`"
    )


def _zones_of_pandas(schema: Any) -> dict[str, str]:
    """fastparquet notes a zone only where pandas does."""
    zones = {}
    for column in pandas_note(schema).get("columns", ()):
        name, zone = column.get("field_name"), (column.get("metadata") or {}).get("timezone")
        if zone and name in schema.names and getattr(schema.field(name).type, "tz", zone) != zone:
            zones[name] = zone
    return zones


def _with_text(dtype: Any, kinds: Iterator[str]) -> Any:
    """`kinds` has the logical type of each of its leaves."""
    if isinstance(dtype, pa.BaseExtensionType):
        _with_text(dtype.storage_type, kinds)
        return dtype
    if fields_of(dtype):
        return map_fields(dtype, lambda inner: _with_text(inner, kinds))
    return pa.string() if next(kinds) == "ENUM" else dtype


def _has_variant(dtype: Any) -> bool:
    """pyarrow does not tell a group's logical type, but this one's fields are fixed."""
    if isinstance(dtype, pa.StructType) and "metadata" in dtype.names and len(dtype) > 1:
        is_bytes = dtype["metadata"].type == pa.binary() and not dtype["metadata"].nullable
        if is_bytes and set(dtype.names) <= {"metadata", "value", "typed_value"}:
            return True
    return any(_has_variant(field.type) for field in fields_of(dtype))
