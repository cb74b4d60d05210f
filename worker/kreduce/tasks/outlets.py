"""Where a task's pairs go: a sink for each outlet of its stage, and one that routes to them all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import BinaryIO, TypeVar

from kreduce.cautions import warn
from kreduce.core import BlockSink, Router, Sink
from kreduce.plan.work import Destination, Outlet
from kreduce.program.model import Step
from kreduce.shuffle.file import FileWriter
from kreduce.tasks.context import TaskContext
from kreduce.tasks.intermediates import outlet_file
from kreduce.tasks.parts import output_sink
from kreduce.tasks.shuffling import shuffle_sink

_Sink = TypeVar("_Sink")


def count_sorts(context: TaskContext, outlets: Sequence[Outlet]) -> int:
    """How many of the outlets sort their pairs, and so need a share of the memory."""
    outputs = context.plan.header.outputs
    return sum(
        bool(outputs[each.target].partition_by)
        if each.to is Destination.OUTPUT
        else each.to is Destination.SHUFFLE
        for each in outlets
    )


@contextmanager
def open_outlets(
    context: TaskContext, outlets: Sequence[Outlet], bounds: list[bytes] | None = None
) -> Iterator[Sink]:
    """All files are whole when the block ends. `bounds` are the key ranges of a total order."""
    sorts = max(1, count_sorts(context, outlets))

    def memory() -> int:
        return context.memory() // sorts

    def to_file(outlet: Outlet, file: FileWriter) -> AbstractContextManager[Sink]:
        if outlet.to is Destination.EDGE:
            return _in_order(file)
        reader = context.program.steps[outlet.target]
        return shuffle_sink(
            context, reader, file, bounds if reader is context.step else None, memory
        )

    def to_output(sink: Sink) -> AbstractContextManager[Sink]:
        return nullcontext(sink)

    with open_sinks(context, outlets, memory, to_file, to_output) as sinks:
        yield _routed(context.step, sinks)


@contextmanager
def open_sinks(
    context: TaskContext,
    outlets: Sequence[Outlet],
    memory: Callable[[], int],
    to_file: Callable[[Outlet, FileWriter], AbstractContextManager[_Sink]],
    to_output: Callable[[Sink], AbstractContextManager[_Sink]],
) -> Iterator[dict[str | None, list[_Sink]]]:
    """By tag. The two functions make the sinks, for pairs or for tables."""
    sinks: dict[str | None, list[_Sink]] = {}
    files: list[FileWriter] = []
    with ExitStack() as closing:
        with ExitStack() as flushing:
            for number, outlet in enumerate(outlets):
                name = outlet_file(context.file_name, number)
                if outlet.to is Destination.OUTPUT:
                    parts = output_sink(context, outlet, context.staged_path(name), memory)
                    opening = to_output(flushing.enter_context(parts))
                    context.has_written = True
                else:
                    partitions = outlet.partitions + context.step.has_tables  # for their columns
                    file = closing.enter_context(intermediate_file(context, name, partitions))
                    files.append(file)
                    opening = to_file(outlet, file)
                sinks.setdefault(outlet.tag, []).append(flushing.enter_context(opening))
            yield sinks
        # A task reports only whether it wrote at all, so it makes all of its files or none.
        context.has_written |= any(file.exists for file in files)
        for file in files if context.has_written else ():
            file.open()


def intermediate_file(context: TaskContext, name: str, partitions: int = 1) -> FileWriter:
    create = partial(_create, context)
    return FileWriter(context.intermediate_path(name), partitions, create, context.pulse.advance)


@contextmanager
def _in_order(file: FileWriter) -> Iterator[Sink]:
    sink = BlockSink(file.add)
    yield sink
    sink.flush()


def _routed(step: Step, sinks: dict[str | None, list[Sink]]) -> Sink:
    plain, tagged = sinks.get(None, []), {tag: sinks[tag] for tag in sinks if tag is not None}
    if len(plain) == 1 and not tagged:
        return plain[0]
    message = (
        f"{step.described} yields pairs with no tag, and they are dropped, since only its tags are"
        " read: make the step itself a source too, or do not yield them"
    )
    return Router(plain, tagged, partial(warn, f"plain pairs of {step.name}", message))


def _create(context: TaskContext, path: str) -> AbstractContextManager[BinaryIO]:
    context.intermediate_files.append(path)
    return context.intermediates.create(path)
