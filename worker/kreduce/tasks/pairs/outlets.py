"""Where a task's pairs go: a sink for each outlet of its stage, and one that routes to them all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from kreduce.core import BlockSink, Router, Sink
from kreduce.formats.interface import Part, Write
from kreduce.model.warnings import warn
from kreduce.model.work import Destination, Outlet
from kreduce.program.model import Step
from kreduce.shuffle.file import FileWriter
from kreduce.tasks.context import TaskContext
from kreduce.tasks.outlets import count_sorts, open_sinks
from kreduce.tasks.pairs.shuffling import shuffle_sink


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

    with open_sinks(context, outlets, memory, to_file, _to_part, lambda sink: sink) as sinks:
        yield _routed(context.step, sinks)


def _to_part(part: Part, guarded: Callable[[Write], Write]) -> Sink:
    return part.pair_sink(guarded)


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
