"""Tells which Parquet files are so plain that any engine reads from them the values that we do.

All that is not listed here as plain is left to our own reader.
"""

import re
from itertools import accumulate
from typing import Any, NamedTuple

import pyarrow as pa

from kreduce.arrow.carried import extension_type_of
from kreduce.arrow.nesting import fields_of
from kreduce.arrow.tables import table_layout
from kreduce.formats.parquet.batches import BatchReader
from kreduce.formats.parquet.checksums import check_pages, has_checksums
from kreduce.formats.parquet.meanings import Meanings
from kreduce.formats.parquet.reading import groups_in
from kreduce.formats.source import Source

# Engines rule row groups out by their statistics, which older writers ordered wrongly.
_WRITERS = re.compile(
    r"parquet-cpp-arrow |parquet-rs |DuckDB|Polars|parquet-mr version 1\.[1-9]\d\."
)
_TYPES = {
    *(pa.type_for_alias(f"{kind}{bits}") for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *(pa.bool_(), pa.float32(), pa.float64(), pa.string(), pa.binary(), pa.date32()),
    *(pa.time64("us"), pa.timestamp("ns")),
}
_NESTED = pa.ListType, pa.LargeListType, pa.StructType


class RowGroup(NamedTuple):
    rows: range
    size: int  # in bytes, decompressed


class PlainFile(NamedTuple):
    layout: str  # equal for files that an engine can read as one
    rows: int
    groups: list[RowGroup]


def as_plain(source: Source, schema: Any) -> PlainFile | None:
    """For reading the columns of `schema`, in the row groups of the piece."""
    try:
        reader = BatchReader(source.file, schema.names)
        if not _has_plain_columns(reader, schema):
            return None
        sizes, metadata = reader.group_sizes, reader.metadata
        groups = groups_in(source.piece, sizes)
        for leaf in reader.leaf_numbers if groups else ():
            if has_checksums(source.file, metadata.row_group(groups[0]).column(leaf)):
                for group in groups:
                    check_pages(source.file, metadata.row_group(group).column(leaf))
    except (pa.ArrowException, OSError, ValueError):
        return None  # our reader will tell what is wrong
    starts, notes = list(accumulate(sizes, initial=0)), metadata.metadata or {}
    leaves = str(metadata.schema).partition("\n")[2]
    return PlainFile(
        repr((leaves, notes.get(b"ARROW:schema"), b"geo" in notes)),
        starts[-1],
        [
            RowGroup(range(*starts[n : n + 2]), metadata.row_group(n).total_byte_size)
            for n in groups
        ],
    )


def _has_plain_columns(reader: BatchReader, schema: Any) -> bool:
    every_name = reader.whole_schema.names
    own = {field.name: field.type for field in table_layout(reader.schema)}
    leaves = (leaf for name in own for leaf in reader.leaves_of(name))
    return (
        bool(_WRITERS.match(reader.metadata.created_by or ""))
        and len(set(map(str.lower, every_name))) == len(every_name)
        and own == {field.name: field.type for field in schema}
        and all(map(_is_plain, schema))
        and not any(map(extension_type_of, reader.schema))
        and all(leaf.physical_type != "INT96" for leaf in leaves)
        and Meanings(reader, schema.names, ()).are_as_stored
    )


def _is_plain(field: Any) -> bool:
    dtype = field.type
    if extension_type_of(field) or isinstance(dtype, pa.BaseExtensionType):
        return False
    if type(dtype) in _NESTED:
        return all(map(_is_plain, fields_of(dtype)))
    is_coarse_time = pa.types.is_timestamp(dtype) and dtype.unit in ("ms", "us")
    return is_coarse_time or pa.types.is_decimal128(dtype) or dtype in _TYPES
