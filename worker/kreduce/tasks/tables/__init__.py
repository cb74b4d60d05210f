"""The RecordKind of a TableStep, on Arrow's record batches."""

from kreduce.tasks.tables.files import (
    digest_of_columns,
    merge_files,
    read_files,
    sample_files,
    side_data,
)
from kreduce.tasks.tables.mapping import map_stream
from kreduce.tasks.tables.outlets import open_outlets
from kreduce.tasks.tables.reducing import reduce
from kreduce.tasks.tables.sampling import key_sink, sample_input

__all__ = [
    "digest_of_columns",
    "key_sink",
    "map_stream",
    "merge_files",
    "open_outlets",
    "read_files",
    "reduce",
    "sample_files",
    "sample_input",
    "side_data",
]
