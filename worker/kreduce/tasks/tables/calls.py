"""What `tasks/calls` must know of a TableStep: its tables, and how its batches reach the sink."""

from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa

from kreduce.arrow.tables import copy_of
from kreduce.model.reasons import TaskError
from kreduce.program.job_errors import JobCode
from kreduce.program.model import Function
from kreduce.program.table_results import batches_of, for_job_code
from kreduce.tasks.calls.call import Call
from kreduce.tasks.context import TaskContext

Put = Callable[[str | None, Any], None]


class TableMapping:
    may_skip = False  # a table holds many records
    backlog = 2

    def __init__(self, context: TaskContext, mapper: Function, put: Put) -> None:
        self.mapper, self._put, self._advance = mapper, put, context.pulse.advance
        self.most_held = context.table_memory.batch

    def invoke(self, call: Call) -> Any:
        return self.mapper(*for_job_code([call.value]))

    def size_of(self, call: Call) -> int:
        return int(call.value.nbytes)

    def items(self, returned: Any) -> Iterable[Any]:
        return batches_of(returned, self.most_held)

    def hold(self, item: Any, may_change: bool = True) -> tuple[Any, int]:
        tag, batch = item
        return (tag, copy_of(batch) if may_change else batch), batch.nbytes + 1024

    def emit(self, call: Call, items: Iterable[Any]) -> bool:
        with JobCode("the mapper", call.place):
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
