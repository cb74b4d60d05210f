"""Where a task's pairs go: a sink for each outlet of its stage, and one that routes to them all."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial

from kreduce.core import CallSink, Router, Sink, encode_key
from kreduce.model.warnings import warn
from kreduce.model.work import Destination, Outlet
from kreduce.program.model import Step
from kreduce.shuffle.file import FileWriter, in_order
from kreduce.tasks.context import TaskContext
from kreduce.tasks.outlets import by_tag, count_sorts, open_sinks
from kreduce.tasks.pairs.fused import FusedStep
from kreduce.tasks.pairs.shuffling import shuffle_sink


@contextmanager
def open_outlets(context: TaskContext, fused_step: int | None = None) -> Iterator[Sink]:
    """The sink of the stage's own step, or of one that is fused with it."""
    sorts = max(1, count_sorts(context))

    def memory() -> int:
        return context.memory() // sorts

    def to_file(outlet: Outlet, file: FileWriter) -> AbstractContextManager[Sink]:
        if outlet.to is Destination.EDGE:
            return in_order(file)
        return shuffle_sink(context, context.program.steps[outlet.target], file, memory)

    def sink_of(index: int | None) -> Sink:
        own = [(outlet, sink) for outlet, sink in sinks if outlet.fused_step == index]
        for outlet in context.outlets:
            if outlet.to is Destination.FUSED and outlet.fused_step == index:
                later = context.of_fused_step(outlet.target)
                fused.append(FusedStep(later, sink_of(outlet.target), stack))
                own.append((outlet, fused[-1].relay))
        return _routed(context.step if index is None else context.program.steps[index], by_tag(own))

    fused: list[FusedStep] = []  # each before its source
    with (
        open_sinks(context, memory, to_file, lambda part: part.pair_sink, lambda s: s) as sinks,
        ExitStack() as stack,
    ):
        yield sink_of(fused_step)
        for step in reversed(fused):
            step.finish()


def key_sink(context: TaskContext, source: int, add: Callable[[bytes], None]) -> Sink:
    keys = CallSink(lambda key, _: encode_key(key), add)
    return Router([keys], {}, strict=False)  # tagged pairs do not reach the reducers


def _routed(step: Step, sinks: dict[str | None, list[Sink]]) -> Sink:
    plain, tagged = sinks.get(None, []), {tag: sinks[tag] for tag in sinks if tag is not None}
    if len(plain) == 1 and not tagged:
        return plain[0]
    message = (
        f"{step.described} yields pairs with no tag, and they are dropped, since only its tags are"
        " read: make the step itself a source too, or do not yield them"
    )
    return Router(plain, tagged, partial(warn, f"plain pairs of {step.name}", message))
