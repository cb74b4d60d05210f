"""The stages of a job with `steps`, laid out by the real planner."""

from typing import NamedTuple

from kreduce.plan.layout import lay_out
from kreduce.program import model


class Step(NamedTuple):
    partitions: int = 0  # 0: map-only
    rounds: int = 0
    until: bool = False


def chain(splits, *steps):
    source, built = model.Source(model.Input()), []
    for number, step in enumerate(steps, 1):
        built.append(new := model.Step(str(number), [source], [None], rounds=step.rounds))
        new.reducer, new.reducers = (print if step.partitions else None), step.partitions
        new.until = print if step.until else None
        source = model.Source(new)
    program = model.Program(built, [model.Output(source)])
    return lay_out(program, [splits], lambda step: step.reducers)[0]
