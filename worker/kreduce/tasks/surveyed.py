"""An input's columns, with all that the tasks of its survey have found."""

from functools import reduce
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from kreduce.arrow.widening import widened
from kreduce.model.table_options import TablePlan
from kreduce.shuffle.file import find_segment, read_blocks
from kreduce.storage import map_concurrently
from kreduce.tasks.edges import Edges

_known: dict[tuple[object, ...], TablePlan] = {}  # all tasks of a stage ask the same


def surveyed(plan: TablePlan, edges: Edges) -> TablePlan:
    def read(path: str) -> bytes:
        return b"".join(read_blocks(find_segment(path)))

    if not (paths := edges.paths()):
        return plan
    if (key := (plan.schema, *paths)) not in _known:
        with edges.blaming_makers():
            schemas = dict.fromkeys([plan.schema, *map_concurrently(paths[0], read, paths)])
        schema = pa.schema(reduce(widened, map(_struct_of, schemas)))
        _known.clear()
        _known[key] = replace(plan, schema=schema.serialize().to_pybytes())
    return _known[key]


def _struct_of(schema: bytes) -> Any:
    return pa.struct(pa.ipc.read_schema(pa.py_buffer(schema)))
