"""The RecordKind of a TableStep, on Arrow's record batches."""

# mypy: implicit-reexport
# ruff: noqa: F401
from kreduce.tasks.tables.files import (
    digest_of_columns,
    merge_files,
    read_files,
    sample_files,
    side_data,
)
from kreduce.tasks.tables.mapping import map_stream
from kreduce.tasks.tables.outlets import key_sink, open_outlets
from kreduce.tasks.tables.reducing import reduce
