"""What a job asks of an input of tables, and what the plan finds out about it."""

from dataclasses import dataclass
from typing import Any

from msgspec import Struct


@dataclass(frozen=True, eq=False)  # an Expression's == makes another Expression
class TableOptions:
    columns: list[str] | None = None
    where: Any = None  # a pyarrow.compute.Expression
    schema: Any = None  # a pyarrow.Schema, of some or all columns


class TablePlan(Struct):
    schema: bytes  # in Arrow's IPC form: the columns to read, also those that only `where` needs
    where_columns: list[str]
    where_schema: bytes = b""  # the types in which `where` compares those, if not their own
    is_partial: bool = False  # whether JSON may have further columns, or wider types, further down
