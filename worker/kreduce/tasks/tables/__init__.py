"""The RecordKind of a TableStep, on Arrow's record batches."""

# mypy: implicit-reexport
# ruff: noqa: F401
from kreduce.model.work import Reduce
from kreduce.program.engines import bind_engines
from kreduce.tasks.context import TaskContext
from kreduce.tasks.tables import reducing
from kreduce.tasks.tables.files import (
    digest_of_columns,
    merge_files,
    read_files,
    sample_files,
    side_data,
)
from kreduce.tasks.tables.mapping import map_stream
from kreduce.tasks.tables.outlets import key_sink, open_outlets


def reduce(context: TaskContext, work: Reduce) -> None:
    bind_engines(context.program, context.process_memory)
    reducing.reduce(context, work)
