"""Opens the files and parts of a stage's outlets, whatever kind of record goes into them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TypeVar

from kreduce.core import Sink
from kreduce.model.work import Destination, Outlet, outlet_file
from kreduce.shuffle.file import FileWriter
from kreduce.tasks.context import TaskContext
from kreduce.tasks.parts import OutputWriter, PartSink

_Sink = TypeVar("_Sink")


def count_sorts(context: TaskContext) -> int:
    """How many of the outlets sort their pairs, and so need a share of the memory."""
    outputs = context.plan.header.outputs
    return sum(
        bool(outputs[each.target].partition_by)
        if each.to is Destination.OUTPUT
        else each.to is Destination.SHUFFLE
        for each in context.outlets
    )


def by_tag(sinks: Iterable[tuple[Outlet, _Sink]]) -> dict[str | None, list[_Sink]]:
    found: dict[str | None, list[_Sink]] = {}
    for outlet, sink in sinks:
        found.setdefault(outlet.tag, []).append(sink)
    return found


@contextmanager
def open_sinks(
    context: TaskContext,
    memory: Callable[[], int],
    to_file: Callable[[Outlet, FileWriter], AbstractContextManager[_Sink]],
    to_part: PartSink,
    to_output: Callable[[Sink], _Sink],
) -> Iterator[list[tuple[Outlet, _Sink]]]:
    """Gives the sink of each outlet that has a file. All files are whole when the block ends."""
    sinks: list[tuple[Outlet, _Sink]] = []
    files: list[FileWriter] = []
    with ExitStack() as closing:
        with ExitStack() as flushing:
            for number, outlet in enumerate(context.outlets):
                if outlet.to is Destination.FUSED:
                    continue
                name = outlet_file(context.file_name, number)
                if outlet.to is Destination.OUTPUT:
                    parts = OutputWriter(context, outlet.target, context.staged_path(name), to_part)
                    sink = to_output(flushing.enter_context(parts.sink(memory)))
                    context.report.has_written = True
                else:
                    partitions = outlet.partitions + context.step.records.extra_partitions
                    file = closing.enter_context(context.intermediate_file(name, partitions))
                    files.append(file)
                    sink = flushing.enter_context(to_file(outlet, file))
                sinks.append((outlet, sink))
            yield sinks
        # A task reports only whether it wrote at all, so it makes all of its files or none.
        context.report.has_written |= any(file.exists for file in files)
        for file in files if context.report.has_written else ():
            file.open()
