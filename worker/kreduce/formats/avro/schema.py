"""An Avro schema's Arrow types, and a schema under which fastavro gives values that fit them.

Both schemas describe the same bytes, since a record of one field is stored as that field is.
"""

import json
import struct
from itertools import count
from typing import Any

import fastavro
import pyarrow as pa

from kreduce.arrow.misfit import MisfitError

_PRIMITIVES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "string": pa.string(),
}
_UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}
# These stay numbers until Arrow has them, since Python's types lack some years and nanoseconds.
_TIMES = {
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
    **{("long", f"timestamp-{name}"): pa.timestamp(unit, "UTC") for name, unit in _UNITS.items()},
    **{("long", f"local-timestamp-{name}"): pa.timestamp(unit) for name, unit in _UNITS.items()},
}
_DURATION = pa.struct([(name, pa.int64()) for name in ("months", "days", "milliseconds")])
_MOST_DIGITS = 76

# fastavro's own reader would count a month as 30 days.
fastavro.read.LOGICAL_READERS["fixed-duration-in-parts"] = lambda data, *_: dict(
    zip(_DURATION.names, struct.unpack("<III", data), strict=True)
)


class Translation:
    """`written` and `for_arrow` are Avro schemas of a record, and `columns` is Arrow's."""

    def __init__(self, text: bytes) -> None:
        self._named: dict[str, tuple[str, Any]] = {}  # by Avro's name: ours, and the Arrow type
        self._names = (f"type{number}" for number in count())
        self._unlike_arrow: set[Any] = set()  # types whose values fastavro gives in another form
        self.written = json.loads(text, object_hook=_without_default)
        if not (isinstance(self.written, dict) and self.written["type"] in ("record", "error")):
            self.written = _record("kreduce_row", {"value": self.written})
        self.for_arrow, dtype = self._translate(fastavro.parse_schema(self.written))
        self.columns = pa.schema(list(dtype))

    def is_as_in_arrow(self, dtype: Any) -> bool:
        """Whether fastavro's values of this type are already those of a table's rows."""
        inner = (dtype.field(at).type for at in range(dtype.num_fields))
        return dtype not in self._unlike_arrow and all(map(self.is_as_in_arrow, inner))

    def _translate(self, schema: Any) -> tuple[Any, Any]:
        if isinstance(schema, list):
            return self._union(schema)
        if isinstance(schema, str):
            if schema in _PRIMITIVES:
                return schema, _PRIMITIVES[schema]
            if schema not in self._named:
                raise NoArrowTypeError(f"the Avro type {schema} holds itself", self.written)
            return self._named[schema]
        kind, logical = schema["type"], schema.get("logicalType")
        if kind == "array":
            items, dtype = self._translate(schema["items"])
            return {"type": kind, "items": items}, pa.list_(dtype)
        if kind == "map":
            values, dtype = self._translate(schema["values"])
            return {"type": kind, "values": values}, self._unlike(pa.map_(pa.string(), dtype))
        if kind in ("record", "error", "enum", "fixed"):
            name = next(self._names)
            new, dtype = self._definition(name, schema)
            self._named[schema["name"]] = name, dtype
            return new, dtype
        if (kind, logical) in _TIMES:
            return kind, self._unlike(_TIMES[kind, logical])
        if (kind, logical) == ("bytes", "decimal"):
            return schema, self._decimal(schema)
        return self._translate(kind)

    def _definition(self, name: str, schema: Any) -> tuple[Any, Any]:
        if "fields" in schema:
            return self._struct(name, {field["name"]: field["type"] for field in schema["fields"]})
        if schema["type"] == "enum":
            return {"type": "enum", "name": name, "symbols": schema["symbols"]}, pa.string()
        logical, size = schema.get("logicalType"), schema["size"]
        fixed = {"type": "fixed", "name": name, "size": size}
        if logical == "decimal":
            return schema | fixed, self._decimal(schema)
        if (logical, size) == ("duration", 12):
            return fixed | {"logicalType": "duration-in-parts"}, _DURATION
        if (logical, size) == ("uuid", 16):
            return fixed, self._unlike(pa.uuid())
        return fixed, pa.binary(size)

    def _struct(self, name: str, fields: dict[str, Any]) -> tuple[Any, Any]:
        both = {field: self._translate(schema) for field, schema in fields.items()}
        dtype = pa.struct([(field, dtype) for field, (_, dtype) in both.items()])
        return _record(name, {field: schema for field, (schema, _) in both.items()}), dtype

    def _union(self, branches: list[Any]) -> tuple[Any, Any]:
        """As in Spark, a union of several kinds is a struct with a field for each."""
        both = [self._translate(branch) for branch in branches]
        dtypes = [dtype for _, dtype in both if dtype != pa.null()] or [pa.null()]
        for narrow, wide in (pa.int32(), pa.int64()), (pa.float32(), pa.float64()):
            if set(dtypes) == {narrow, wide}:
                dtypes = [wide]
        if len(dtypes) == 1:
            return [schema for schema, _ in both], dtypes[0]
        members = pa.struct([(f"member{at}", dtype) for at, dtype in enumerate(dtypes)])
        names = iter(members.names)
        wrapped = [
            schema if dtype == pa.null() else _record(next(self._names), {next(names): schema})
            for schema, dtype in both
        ]
        return wrapped, self._unlike(members)

    def _decimal(self, schema: Any) -> Any:
        if (digits := schema["precision"]) > _MOST_DIGITS:
            raise NoArrowTypeError(f"a decimal has {digits} digits", self.written)
        return (pa.decimal128 if digits <= 38 else pa.decimal256)(digits, schema.get("scale", 0))

    def _unlike(self, dtype: Any) -> Any:
        self._unlike_arrow.add(dtype)
        return dtype


class NoArrowTypeError(MisfitError):
    """The file can still be read as rows, under the Avro schema `written`."""

    def __init__(self, cause: str, written: Any) -> None:
        way_out = "read it as rows in a plain Step, with no `columns`, `where` or `schema`"
        super().__init__(f"no table can hold its rows, since {cause}: {way_out}")
        self.written = written


def _record(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    listed = [{"name": field, "type": schema} for field, schema in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def _without_default(node: dict[str, Any]) -> dict[str, Any]:
    """Reading needs no default, and fastavro refuses the ill-typed ones that old writers left."""
    return {key: value for key, value in node.items() if key != "default"}
