"""Lets a function end before a fused step gets its tables.

The two may share state, such as a table in DuckDB. A generator or a query that is still open
would see what the later step does to that.
"""

import pickle
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from kreduce.arrow.tables import copy_of
from kreduce.model.activity import Activity
from kreduce.program.model import Function
from kreduce.program.table_results import Order, batches_of
from kreduce.tasks.context import TaskContext

ACTIVITY = Activity.PASSING_ON
_Batches = Iterator[tuple[str | None, Any]]  # each with its tag


def result_batches(
    context: TaskContext, result: Any, maker: Function | None, order: Order | None = None
) -> _Batches:
    """As `batches_of`, for a result of the context's step."""
    batches = batches_of(result, context.table_memory.batch, order, maker)
    has_ended = isinstance(result, pa.Table | pa.RecordBatch)
    return batches if has_ended or not context.has_fused_reader else _drained(context, batches)


def _drained(context: TaskContext, batches: _Batches) -> _Batches:
    """The same batches, once all have been made. Those beyond a few wait on the local disk."""
    held, room = [], 2 * context.table_memory.batch
    for tag, batch in batches:
        held.append((tag, copy_of(batch)))
        if (room := room - batch.nbytes - 1024) < 0:
            break
    else:
        yield from held
        return
    with open(path := context.spills.new_path(), "w+b") as file:
        count = 0
        for tag, batch in batches:
            pickle.dump((tag, copy_of(batch)), file, 5)  # of a slice, it would store the whole
            context.pulse.advance()
            count += 1
        yield from held
        held.clear()
        file.seek(0)
        yield from (pickle.load(file) for _ in range(count))
    context.spills.remove([path])
