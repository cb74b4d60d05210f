"""Opens the files and parts of a stage's outlets, whatever kind of record goes into them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import BinaryIO, TypeVar

from kreduce.core import Sink
from kreduce.model.work import Destination, Outlet, outlet_file
from kreduce.shuffle.file import FileWriter
from kreduce.tasks.context import TaskContext
from kreduce.tasks.parts import PartSink, output_sink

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
def open_sinks(
    context: TaskContext,
    outlets: Sequence[Outlet],
    memory: Callable[[], int],
    to_file: Callable[[Outlet, FileWriter], AbstractContextManager[_Sink]],
    to_part: PartSink,
    to_output: Callable[[Sink], _Sink],
) -> Iterator[dict[str | None, list[_Sink]]]:
    """Gives the sinks by tag. The functions make them, for pairs or for tables."""
    sinks: dict[str | None, list[_Sink]] = {}
    files: list[FileWriter] = []
    with ExitStack() as closing:
        with ExitStack() as flushing:
            for number, outlet in enumerate(outlets):
                name = outlet_file(context.file_name, number)
                if outlet.to is Destination.OUTPUT:
                    parts = output_sink(context, outlet, context.staged_path(name), memory, to_part)
                    sink = to_output(flushing.enter_context(parts))
                    context.report.has_written = True
                else:
                    partitions = outlet.partitions + context.step.records.extra_partitions
                    file = closing.enter_context(intermediate_file(context, name, partitions))
                    files.append(file)
                    sink = flushing.enter_context(to_file(outlet, file))
                sinks.setdefault(outlet.tag, []).append(sink)
            yield sinks
        # A task reports only whether it wrote at all, so it makes all of its files or none.
        context.report.has_written |= any(file.exists for file in files)
        for file in files if context.report.has_written else ():
            file.open()


def intermediate_file(context: TaskContext, name: str, partitions: int = 1) -> FileWriter:
    create = partial(_create, context)
    return FileWriter(context.intermediate_path(name), partitions, create, context.pulse.advance)


def _create(context: TaskContext, path: str) -> AbstractContextManager[BinaryIO]:
    context.report.intermediate_files.append(path)
    return context.intermediates.create(path)
