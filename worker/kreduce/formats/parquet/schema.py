"""The types that Parquet stores, and the one schema of an output's parts.

A part's columns are a struct type here, so that they unify and conform as nested fields do.
"""

import base64
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import pyarrow as pa

from kreduce.arrow.carried import is_carried
from kreduce.arrow.misfit import InField, MisfitError
from kreduce.arrow.nesting import fields_of, is_list, map_fields, with_fields
from kreduce.arrow.types import is_number, plain_layout, settle, unify
from kreduce.formats.headed import check_letter_case
from kreduce.formats.parquet import geo

TOO_DEEP = "a value is nested deeper than Parquet's readers allow, which is 98 dicts or 49 lists"
_MOST_DEPTH = 98
_DRAFT = b"kreduce.draft"
_NO_COLUMNS = pa.struct([("key", pa.string()), ("value", pa.string())])  # a file needs some


class TooDeepError(MisfitError):
    def __init__(self) -> None:
        super().__init__(TOO_DEEP)


@dataclass(frozen=True)
class PartSchema:
    """Equal to another if their files have the same columns, whatever their drafts."""

    stored: Any = field(hash=False)
    draft: Any = field(compare=False)
    has_rows: bool = field(compare=False, default=True)
    has_int96: bool = False  # whether its timestamps are stored so, as by Spark and Hive

    @classmethod
    def for_draft(cls, draft: Any) -> "PartSchema":
        return cls(_stored(plain_layout(settle(draft)), 0) if len(draft) else _NO_COLUMNS, draft)

    @classmethod
    def of_file(cls, file: Any) -> "PartSchema":
        draft = stored = pa.struct(file.schema_arrow)
        if noted := (file.metadata.metadata or {}).get(_DRAFT):
            draft = pa.struct(pa.ipc.read_schema(pa.py_buffer(base64.b64decode(noted))))
            if any(map(is_carried, (field.type for field in draft))):
                stored = cls.for_draft(draft).stored
        has_int96 = any(leaf.physical_type == "INT96" for leaf in file.schema)
        return cls(stored, draft, file.metadata.num_rows > 0, has_int96)

    def footer(self) -> dict[bytes, bytes]:
        """What the file must note beside its own schema, for the commit to unify the parts."""
        footer = geo.footer_for(self.stored)
        if self.draft != self.stored or any(is_carried(field.type) for field in self.draft):
            footer[_DRAFT] = base64.b64encode(pa.schema(list(self.draft)).serialize())
        return footer


def unify_parts(schemas: Iterable[PartSchema]) -> PartSchema:
    """Parts with no rows count only if all are so: an empty table's types are often a guess."""
    parts = list(schemas)
    drafts = [part.draft for part in parts if part.has_rows]
    drafts = drafts or [next((part.draft for part in parts if len(part.draft)), parts[0].draft)]
    draft = reduce(unify, drafts)
    if all(part == parts[0] for part in parts):  # as they are under output_schema
        return parts[0]
    return PartSchema.for_draft(draft)


def fit_to_old(own: PartSchema, old: Iterable[PartSchema], by: Collection[str]) -> PartSchema:
    """The old parts' columns, and then the new ones. `conform` tells whether the values fit."""
    drafts, has_int96 = [], False
    for part in old:
        has_int96 |= part.has_int96
        dtype = _as_int96(part.stored) if part.has_int96 else part.stored
        drafts.append(pa.struct(each for each in plain_layout(dtype) if each.name not in by))
    if not drafts:
        return own
    dtype = _as_int96(own.stored) if has_int96 else own.stored
    stored = beside(dtype, own.draft, reduce(unify, drafts))
    return PartSchema(stored, stored, has_int96=has_int96)


def beside(own: Any, draft: Any, old: Any) -> Any:
    """The old type, with the fields that only `own` has. Raises MisfitError for another kind."""
    if pa.types.is_null(old) or old == own:
        return own
    if pa.types.is_null(own) or getattr(draft, "type_name", "") == "guess":  # it has only nulls
        return old
    if isinstance(own, pa.StructType) and isinstance(old, pa.StructType):
        check_letter_case(own.names, old.names)
        drafts = {each.name: each.type for each in fields_of(draft)}
        fields = {each.name: each for each in old}
        for each in own:
            with InField(each.name):
                if (twin := fields.get(each.name)) is None:
                    fields[each.name] = each.with_nullable(True)
                else:
                    inner = beside(each.type, drafts.get(each.name, each.type), twin.type)
                    fields[each.name] = twin.with_type(inner)
        return pa.struct(list(fields.values()))
    if is_list(own) and is_list(old) and len(fields_of(own)) == len(fields_of(old)):
        both = zip(fields_of(own), fields_of(old), strict=True)
        return with_fields(old, [b.with_type(beside(a.type, a.type, b.type)) for a, b in both])
    if is_number(own) and is_number(old):
        return old
    try:
        wider = unify(old, own)
    except MisfitError:
        raise MisfitError(f"it is {own!s:.60} in this job, and {old!s:.60} there") from None
    return wider if is_carried(wider) else old


def _as_int96(dtype: Any) -> Any:
    """It has no zone. pyarrow takes it for nanoseconds, which do not reach as far as Spark's do."""
    return pa.timestamp("us") if pa.types.is_timestamp(dtype) else map_fields(dtype, _as_int96)


def _stored(dtype: Any, depth: int) -> Any:
    """The nearest type that Parquet gives back as it was written."""
    if dtype == pa.struct([]):  # Parquet has no struct without fields
        dtype = pa.map_(pa.string(), pa.null())
    if pa.types.is_union(dtype):
        raise MisfitError("Parquet has no unions")
    if fields := fields_of(dtype):
        if depth > _MOST_DEPTH - is_list(dtype):
            raise TooDeepError
        for at, inner in enumerate(fields):
            with InField(inner.name):
                fields[at] = inner.with_type(_stored(inner.type, depth + 1 + is_list(dtype)))
        return with_fields(dtype, fields)
    if pa.types.is_timestamp(dtype) and dtype.unit == "s":
        return pa.timestamp("ms", dtype.tz)
    if pa.types.is_decimal(dtype) and not 0 <= dtype.scale <= dtype.precision:
        return unify(dtype, pa.decimal128(1, 1) if dtype.scale > 0 else pa.decimal128(1, 0))
    if dtype == pa.time32("s"):
        return pa.time32("ms")
    return pa.date32() if dtype == pa.date64() else dtype
