"""Where a task's tables go: to later steps, to a step's reducers, and to outputs."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

from kreduce.arrow.misfit import MisfitError
from kreduce.core import Sink, UnreadTagError
from kreduce.formats.interface import Write
from kreduce.model.activity import Activity
from kreduce.model.warnings import warn
from kreduce.model.work import Destination, Outlet, Reduce
from kreduce.program.model import Step, invalid_job
from kreduce.shuffle.file import FileWriter
from kreduce.shuffle.table_file import TableWriter
from kreduce.shuffle.table_keys import check_has_keys, keys_of, with_keys_named
from kreduce.shuffle.table_partitions import PartitionWriter
from kreduce.tasks.context import TaskContext
from kreduce.tasks.outlets import by_tag, count_sorts, open_sinks
from kreduce.tasks.sampling import read_bounds
from kreduce.tasks.tables.calls import Put
from kreduce.tasks.tables.combining import Combining, joining
from kreduce.tasks.tables.fused import FusedStep, unfusing_on_errors

ACTIVITY = Activity.PASSING_ON


@contextmanager
def open_outlets(context: TaskContext) -> Iterator[Put]:
    buffers = context.table_memory.buffers(reduces=isinstance(context.work, Reduce))
    memory = buffers // max(1, count_sorts(context))

    @contextmanager
    def to_file(outlet: Outlet, file: FileWriter) -> Iterator[Write]:
        writer = TableWriter(file, context.table_memory.partition)
        is_edge = outlet.to is Destination.EDGE
        target = nullcontext(writer.put) if is_edge else _shuffle(context, outlet, writer, memory)
        with target as put, joining(put, context.table_memory.batch // 4) as joined:
            yield joined
        writer.finish()

    def to_output(sink: Sink) -> Write:
        return lambda batch: sink.extend([(None, batch)])

    def put_of(index: int | None) -> Put:
        """For the stage's own step, or for one that is fused with it."""
        own = [(outlet, put) for outlet, put in puts if outlet.fused_step == index]
        for outlet in context.outlets:
            if outlet.to is Destination.FUSED and outlet.fused_step == index:
                fused.append(FusedStep(context.of_fused_step(outlet.target), put_of(outlet.target)))
                own.append((outlet, fused[-1].put))
        step = context.step if index is None else context.program.steps[index]
        return partial(_route, step, by_tag(own))

    fused: list[FusedStep] = []  # each before its source
    with (
        ExitStack() as at_the_end,
        open_sinks(context, lambda: memory, to_file, lambda p: p.table_sink, to_output) as puts,
    ):
        yield put_of(None)
        if fused:  # whose last rows are still to be mapped and written
            at_the_end.enter_context(unfusing_on_errors())
        for step in reversed(fused):
            step.finish()


def key_sink(context: TaskContext, source: int, add: Callable[[bytes], None]) -> Put:
    assert context.step.by is not None
    by = context.step.by[source]

    def put(tag: str | None, batch: Any) -> None:
        with suppress(MisfitError):  # the map tasks will report it
            for key in keys_of(with_keys_named(batch, by), by).encoded() if tag is None else ():
                add(key)

    return put


def _route(step: Step, puts: dict[str | None, list[Write]], tag: str | None, batch: Any) -> None:
    """The batch's memory is job code's again when this returns."""
    if tag not in puts and len(batch):
        if tag is not None:
            raise UnreadTagError(tag)
        warn(
            f"plain rows of {step.name}",
            f"{step.described} gives tables with no tag, and they are dropped, since only"
            " its tags are read: make the step itself a source too, or do not give them",
        )
    for put in puts.get(tag, ()):
        put(batch)


@contextmanager
def _shuffle(
    context: TaskContext, outlet: Outlet, writer: TableWriter, memory: int
) -> Iterator[Write]:
    reader = context.program.steps[outlet.target]
    assert reader.by is not None
    by, is_own = reader.by[outlet.source], reader is context.step
    # Rows of JSON, and of pairs, may lack a column that later ones have. The reducers check those.
    may_lack_keys = is_own and not reader.mappers[outlet.source]
    memory //= 2 if reader.combiner else 1
    bounds = read_bounds(context, reader) if outlet.bounds is None else outlet.bounds
    by_partition = PartitionWriter(writer, by, bounds, memory, context.spills)

    def put(batch: Any) -> None:
        try:
            if len(batch) and not may_lack_keys:
                check_has_keys(batch.schema.names, by)
            by_partition.put(batch)
        except MisfitError as error:
            problem = error if error.path else error.problem
            raise invalid_job(f"{reader.described or 'the step'}: {problem}") from None

    if reader.combiner:
        combining = Combining(context, reader, put, min(memory, context.table_memory.call))
        yield lambda batch: combining.put(with_keys_named(batch, by))
        combining.flush()
    else:
        yield lambda batch: put(with_keys_named(batch, by))
    by_partition.finish()
