"""Geometry: GeoParquet's note in a file's footer, and GeoArrow's note on a job's column."""

import json
from contextlib import suppress
from typing import Any

from kreduce.arrow.carried import METADATA, NAME, extension_type_of

_DEFAULT_CRS = "OGC:CRS84"  # of a file that names none. On a column, none is an unknown one
_PREFIX = "geoarrow."


def notes_in_footer(schema: Any) -> dict[str, dict[bytes, str]]:
    """By the name of each column of geometry."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):  # no note, or a broken one
        return {
            name: _note(each["encoding"], each.get("crs", _DEFAULT_CRS), each.get("edges"))
            for name, each in json.loads(schema.metadata[b"geo"])["columns"].items()
        }
    return {}


def note_of_type(logical_type: Any, schema: Any) -> dict[bytes, str]:
    """For Parquet's own GEOMETRY and GEOGRAPHY."""
    described = json.loads(logical_type.to_json())
    crs = described.get("crs") or _DEFAULT_CRS
    if isinstance(crs, str) and crs.startswith("projjson:"):  # the name of a note in the footer
        crs = json.loads(schema.metadata[crs.removeprefix("projjson:").encode()])
    edges = described.get("algorithm", "spherical") if logical_type.type == "GEOGRAPHY" else None
    return _note("WKB", crs, edges)


def footer_for(schema: Any) -> dict[bytes, bytes]:
    columns = {}
    for field in schema:
        if (found := extension_type_of(field)) and found.name.startswith(_PREFIX):
            encoding = found.name.removeprefix(_PREFIX).replace("wkb", "WKB")
            noted = json.loads(found.metadata.encode("latin-1") or "{}")
            columns[field.name] = column = {"encoding": encoding, "geometry_types": []}
            if (crs := noted.get("crs")) != _DEFAULT_CRS:
                column["crs"] = _as_projjson(crs)
            if "edges" in noted:
                column["edges"] = noted["edges"]
    note = {"version": "1.1.0", "primary_column": next(iter(columns), ""), "columns": columns}
    return {b"geo": json.dumps(note).encode()} if columns else {}


def _note(encoding: str, crs: Any, edges: str | None) -> dict[bytes, str]:
    facts = {"crs": crs, "edges": None if edges == "planar" else edges}
    known = {name: fact for name, fact in facts.items() if fact}
    return {NAME: _PREFIX + encoding.lower(), METADATA: json.dumps(known, sort_keys=True)}


def _as_projjson(crs: Any) -> Any:
    if not isinstance(crs, str):
        return crs
    with suppress(ValueError):
        return json.loads(crs)
    authority, _, code = crs.partition(":")
    return {"id": {"authority": authority, "code": int(code) if code.isdecimal() else code}}
