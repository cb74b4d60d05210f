"""What `tasks/calls` must know of a TableStep: its tables, and how its batches reach the sink."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from threading import RLock
from typing import Any

import pyarrow as pa

from kreduce.api.graph import to
from kreduce.arrow.tables import copy_of
from kreduce.model.reasons import TaskError
from kreduce.model.shapes import step_settings
from kreduce.model.warnings import warn
from kreduce.program.job_errors import JobCode
from kreduce.program.model import Function, is_async
from kreduce.program.table_results import for_job_code
from kreduce.tasks.calls.call import Call
from kreduce.tasks.context import TaskContext
from kreduce.tasks.tables.draining import result_batches

Put = Callable[[str | None, Any], None]

_DEFAULT_CONNECTION = RLock()  # DuckDB's, which serves one thread at a time


class TableMapping:
    may_skip = False  # a table holds many records
    backlog = 2

    def __init__(self, context: TaskContext, mapper: Function, put: Put) -> None:
        self.mapper, self._put, self._advance = mapper, put, context.pulse.advance
        self._context = context
        self.most_held = context.table_memory.batch
        step = context.step
        settings = step_settings(step.name, step.asks, context.settings.spec)
        has_threads = (settings.concurrency or 1) > 1 and not is_async(mapper)
        self._takes_turns = has_threads and step.engine == "duckdb"
        if self._takes_turns:
            warn(
                f"threads of {step.name}",
                f"the calls of {step.described or 'the step'} take turns on DuckDB's one default"
                " connection: to make several at once, write the mapper as `async def`",
            )

    def invoke(self, call: Call) -> Any:
        if not self._takes_turns:
            return self.mapper(*for_job_code([call.value]))
        with _DEFAULT_CONNECTION:
            items = self.items(self.mapper(*for_job_code([call.value])))
            return [copy_of(b) if tag is None else to(tag, copy_of(b)) for tag, b in items]

    def size_of(self, call: Call) -> int:
        return int(call.value.nbytes)

    def items(self, returned: Any) -> Iterable[Any]:
        return result_batches(self._context, returned, self.mapper)

    def hold(self, item: Any, may_change: bool = True) -> tuple[Any, int]:
        tag, batch = item
        return (tag, copy_of(batch) if may_change else batch), batch.nbytes + 1024

    def emit(self, call: Call, items: Iterable[Any]) -> bool:
        # A combiner may be called from here.
        turn = _DEFAULT_CONNECTION if self._takes_turns else nullcontext()
        with turn, JobCode("the mapper", call.place):
            for tag, batch in items:
                self._put(tag, batch)
                self._advance()
        return True

    def skip(self, call: Call, error: TaskError) -> None:
        raise error

    def pack(self, value: Any) -> Any:
        """pickle would store all of the buffers that a table is a slice of."""
        with pa.ipc.new_stream(file := pa.BufferOutputStream(), value.schema) as writer:
            writer.write_table(value)
        return file.getvalue()

    def unpack(self, packed: Any) -> Any:
        return pa.ipc.open_stream(packed).read_all()
