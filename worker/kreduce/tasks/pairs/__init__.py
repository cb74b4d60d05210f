"""The RecordKind of a Step, on (key, value) pairs."""

# mypy: implicit-reexport
# ruff: noqa: F401
from kreduce.tasks.pairs.files import (
    digest_of_columns,
    merge_files,
    read_files,
    sample_files,
    side_data,
)
from kreduce.tasks.pairs.mapping import map_stream
from kreduce.tasks.pairs.outlets import key_sink, open_outlets
from kreduce.tasks.pairs.reducing import reduce
