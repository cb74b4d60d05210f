"""The types that Parquet stores, and the one schema of an output's parts.

A part's columns are a struct type here, so that they unify and conform as nested fields do.
"""

import base64
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import pyarrow as pa

from kreduce.arrow.carried import is_carried
from kreduce.arrow.misfit import InField, MisfitError
from kreduce.arrow.nesting import fields_of, is_list, with_fields
from kreduce.arrow.types import plain_layout, settle, unify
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
        return cls(stored, draft, file.metadata.num_rows > 0)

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
