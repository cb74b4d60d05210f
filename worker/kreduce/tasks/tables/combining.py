"""Calls a TableStep's combiner on as many rows as there is memory for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kreduce.arrow.tables import BatchJoiner, copy_of, table_of
from kreduce.formats.interface import Write
from kreduce.model.activity import Activity
from kreduce.program.job_errors import JobCode
from kreduce.program.model import Step, invalid_job
from kreduce.program.open_results import set_results_aside
from kreduce.program.table_results import batches_of, for_job_code
from kreduce.tasks.context import TaskContext

ACTIVITY = Activity.PASSING_ON


@contextmanager
def joining(put: Write, size: int) -> Iterator[Write]:
    joiner = BatchJoiner(put, size)
    yield joiner.put
    joiner.flush()


class Combining:
    def __init__(self, context: TaskContext, step: Step, emit: Write, memory: int) -> None:
        self._context = context
        self._step = step
        self._emit = emit
        self._memory = memory
        self._held: list[Any] = []
        self._size = 0

    def put(self, batch: Any) -> None:
        if not len(batch):
            self._emit(batch)
            return
        self._held.append(copy_of(batch))
        self._size += batch.nbytes
        if self._size > self._memory:
            self.flush()

    def flush(self) -> None:
        held, self._held, self._size = self._held, [], 0
        if not held:
            return
        assert self._step.combiner
        set_results_aside()  # it may use DuckDB, whose connection the mapper's result still holds
        size = self._context.table_memory.batch
        with JobCode("the combiner", str), joining(self._emit, size // 4) as emit:
            table = table_of(held)
            held.clear()
            for tag, batch in batches_of(self._step.combiner(*for_job_code([table])), size):
                if tag is not None or set(batch.schema.names) != set(table.schema.names):
                    raise invalid_job(
                        f"{self._step.described}: a combiner may run any number of times, so it"
                        f" must give the columns that it gets, with no tag: it got"
                        f" {table.schema.names} and gave {batch.schema.names}"
                    )
                emit(batch)
        self._context.pulse.advance()


def combined(context: TaskContext, batches: Iterator[Any]) -> Iterator[Any]:
    """For rows that reach a reduce task with no map task before it."""
    ready: list[Any] = []
    combining = Combining(
        context, context.step, lambda batch: ready.append(copy_of(batch)), context.table_memory.call
    )
    for batch in batches:
        combining.put(batch)
        while ready:
            yield ready.pop(0)
    combining.flush()
    yield from ready
