"""The RecordKind of a Step, on (key, value) pairs."""

from kreduce.tasks.pairs.files import (
    digest_of_columns,
    merge_files,
    read_files,
    sample_files,
    side_data,
)
from kreduce.tasks.pairs.mapping import map_stream
from kreduce.tasks.pairs.outlets import open_outlets
from kreduce.tasks.pairs.reducing import reduce
from kreduce.tasks.pairs.sampling import key_sink, sample_input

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
