"""Map-only TableSteps that run in the tasks of their source.

A mapper is owed the columns that all tables of its source have together, which no single task
knows. Mostly they all have the same, so the job counts on that. If they do not, or a step is
slow, it starts again by the plan's fallback, which has a stage for each step.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

import pyarrow as pa

from kreduce.arrow.tables import BatchJoiner, table_of
from kreduce.model.activity import Activity
from kreduce.model.reasons import Reason, TaskError, UnfuseError
from kreduce.model.shape_counters import OTHER_COLUMNS, columns_counter
from kreduce.program.job_errors import JobCode
from kreduce.tasks.calls.pace import BYTES_A_SECOND
from kreduce.tasks.context import TaskContext
from kreduce.tasks.tables.calls import Put
from kreduce.tasks.tables.mapping import call, find_columns

ACTIVITY = Activity.PASSING_ON
_SLOW = "a step proved slow"
_TELLING_SECONDS = 2.0  # less may only have been the import of a library


class FusedStep:
    def __init__(self, context: TaskContext, put: Put) -> None:
        """`context` is the step's own, and `put` takes what it gives."""
        self._context, self._put = context, put
        self._joiner = BatchJoiner(self._map, context.table_memory.batch // 2)
        self._dtype: Any = None  # of the tables with rows
        self._empty_dtype: Any = None  # of the first table that has columns and no rows
        self._began = time.monotonic()
        self._seconds = self._size = 0.0  # of its calls so far, with those of the steps after it

    def put(self, batch: Any) -> None:
        dtype = pa.struct(batch.schema)
        if not len(batch):
            self._empty_dtype = self._empty_dtype or dtype
            return
        if self._dtype is None:
            self._note_columns(dtype)
        elif dtype != self._dtype:
            raise UnfuseError(OTHER_COLUMNS)
        elif self._is_slow:
            raise UnfuseError(_SLOW)
        with unfusing_on_errors():
            self._joiner.put(batch)

    def finish(self) -> None:
        """Call it once the source is done."""
        context = self._context
        if context.report.handovers and self._is_early:
            raise UnfuseError(_SLOW)
        self._joiner.flush()
        if self._dtype is None and self._empty_dtype:
            find_columns(context.step.mappers[0], [self._empty_dtype], self._put)

    def _note_columns(self, dtype: Any) -> None:
        context, self._dtype = self._context, dtype
        digest = sha256(pa.schema(dtype).serialize()).hexdigest()[:32]
        step = context.program.steps.index(context.step)
        context.report.counters[columns_counter(step, digest)] = 0

    @property
    def _is_early(self) -> bool:
        """Later, to start again would repeat more work than it could save."""
        return self._context.task.done < self._context.task.capacity

    @property
    def _is_slow(self) -> bool:
        has_slow_source = (
            self._context.report.has_slow_calls
            and time.monotonic() - self._began > _TELLING_SECONDS
        )
        is_slow = self._seconds > max(_TELLING_SECONDS, self._size / BYTES_A_SECOND)
        return self._is_early and (has_slow_source or is_slow)

    def _map(self, batch: Any) -> None:
        context, began = self._context, time.monotonic()
        guard, tables = JobCode("the mapper", str), [table_of([batch], self._dtype)]
        call(context, guard, context.step.mappers[0], tables, self._put)
        self._seconds += time.monotonic() - began
        self._size += batch.get_total_buffer_size()


@contextmanager
def unfusing_on_errors() -> Iterator[None]:
    """The cause may be a column that only other tasks have. If not, the error comes again."""
    try:
        yield
    except TaskError as error:
        if error.reason in (Reason.JOB_ERROR, Reason.INVALID_JOB):
            raise UnfuseError("a later step raised an error") from None
        raise
