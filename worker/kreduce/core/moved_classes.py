"""Opens pickles of kreduce's own classes, which an earlier release had in other modules."""

import io
import pickle
from typing import Any

_MOVED = {
    "kreduce.formats.columns.map_items": "kreduce.arrow.map_items",
    "kreduce.formats.parquet_schema": "kreduce.formats.parquet.schema",
    "kreduce.tasks.part_schemas": "kreduce.output.part_schemas",
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(_MOVED.get(module, module), name)


def unpickle(data: bytes) -> Any:
    try:
        return pickle.loads(data)
    except ModuleNotFoundError:
        return _Unpickler(io.BytesIO(data)).load()
