"""The least and greatest key of each row group of a Parquet input, as its footers state them.

Keys are whole numbers here: an integer as it is, a date in days, a timestamp in a given unit.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from kreduce.arrow.names import recased
from kreduce.formats.compression import last_extension
from kreduce.formats.interface import Cut
from kreduce.formats.parquet import Parquet, legacy_calendar
from kreduce.formats.source import Piece, Source, is_from_content
from kreduce.inputs.logged_tables.snapshot import ID, NAMES, FileNote
from kreduce.inputs.reader import Reader

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_STORED_UNITS = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}


class RowGroup(NamedTuple):
    piece: Piece  # which a reader takes for just this group
    least: int
    greatest: int
    rows: int


def is_ranged_type(arrow_type: Any) -> bool:
    kinds = pa.types.is_integer, pa.types.is_date32, pa.types.is_timestamp
    return any(is_kind(arrow_type) for is_kind in kinds)


def row_groups(
    reader: Reader, files: list[Piece], key: Any, unit: str, advance: Callable[[], None]
) -> list[RowGroup] | None:
    """In the order of the input. None, unless all footers bound `key` and show no null in it."""
    if not all(_may_be_parquet(reader, file) for file in files):
        return None
    found = reader.look_into(advance, files, partial(_groups_in, reader, key, unit))
    return None if None in found else [group for own in found for group in own]


def _may_be_parquet(reader: Reader, file: Piece) -> bool:
    """A file with no extension, as Hive writes them, tells its format by its first bytes."""
    if file.members or reader.cut_of(file) is not Cut.ANYWHERE:
        return False
    format = reader.format_of(file)
    return isinstance(format, Parquet) or not (format.is_text or last_extension(file.name))


def _groups_in(reader: Reader, key: Any, unit: str, source: Source) -> list[RowGroup] | None:
    file = source.piece
    if not file.size:
        return []
    if not (isinstance(reader.format_of(file), Parquet) or source.head.startswith(b"PAR1")):
        return None
    try:
        footer = pq.read_metadata(source.file)
    except (pa.ArrowException, OSError) as error:
        if is_from_content(error):
            return None  # the file's map task will tell what is wrong with it
        raise
    chunks = [footer.row_group(number) for number in range(footer.num_row_groups)]
    if not (total := sum(chunk.num_rows for chunk in chunks)):
        return []
    if (leaf := _leaf_of(reader, file, footer, key.name)) is None:
        return None
    if not (as_key := _converter(footer, leaf, key.type, unit)):
        return None
    groups: list[RowGroup] = []
    before = 0
    for chunk in (chunk for chunk in chunks if chunk.num_rows):
        stated = chunk.column(leaf).statistics
        if not (stated and stated.has_min_max and stated.has_null_count) or stated.null_count:
            return None
        least, greatest = as_key(stated.min_raw), as_key(stated.max_raw)
        if least > greatest or (unit and not -(2**63) <= least <= greatest < 2**63):
            return None
        # The reader takes a group to lie where its first row would, were all rows of one size.
        start, rows = file.size * before // total, chunk.num_rows
        before += rows
        if groups and groups[-1].piece.start == start:  # so no piece tells the two apart
            twin = groups.pop()
            least, greatest = min(least, twin.least), max(greatest, twin.greatest)
            rows += twin.rows
        piece = file._replace(start=start, end=file.size * before // total)
        groups.append(RowGroup(piece, least, greatest, rows))
    return groups


def _leaf_of(reader: Reader, file: Piece, footer: Any, name: str) -> int | None:
    """The number of the flat column that holds the key."""
    fields = list(footer.schema.to_arrow_schema())
    field = _named(fields, name)
    if field is None or not is_ranged_type(field.type):
        return None
    if file.logged and not _is_as_logged(reader, file, field):
        return None
    leaves = [n for n, leaf in enumerate(footer.schema) if leaf.path == leaf.name == field.name]
    return leaves[0] if len(leaves) == 1 else None


def _named(fields: list[Any], name: str) -> Any:
    names = recased([field.name for field in fields], [name])
    return fields[names.index(name)] if names.count(name) == 1 else None


def _is_as_logged(reader: Reader, file: Piece, field: Any) -> bool:
    """In a Delta or Iceberg table, the name in an old file may be another column's today."""
    table = msgspec.msgpack.decode(file.logged, type=FileNote).table
    logged = _named(list(pa.ipc.read_schema(pa.py_buffer(reader.logs[table]))), field.name)
    if logged is None:
        return False
    if wanted := logged.metadata.get(ID):
        return bool(wanted == (field.metadata or {}).get(ID))
    return bool(json.loads(logged.metadata[NAMES]) == [field.name])


def _converter(footer: Any, leaf: int, planned: Any, unit: str) -> Callable[[int], int] | None:
    """Makes a key of a stored number, if the column's values are read as they are stored."""
    column = footer.schema.column(leaf)
    if column.physical_type not in ("INT32", "INT64"):  # INT96 has no defined order
        return None
    logical = json.loads(column.logical_type.to_json())
    kind = column.logical_type.type
    if pa.types.is_integer(planned) and kind in ("NONE", "INT"):
        span = 2 ** int(column.physical_type.removeprefix("INT"))
        return int if logical.get("isSigned", True) else lambda number: number % span
    if legacy_calendar.is_used(footer.metadata or {}, is_int96=False):
        return None
    if pa.types.is_date32(planned) and kind == "DATE":
        return int
    if pa.types.is_timestamp(planned) and kind == "TIMESTAMP":
        name = column.name
        has_zone = footer.schema.to_arrow_schema().field(name).type.tz is not None
        stored = PER_SECOND[_STORED_UNITS[logical["timeUnit"]]]
        if has_zone == (planned.tz is not None):
            return lambda number: number * PER_SECOND[unit] // stored
    return None
