"""Brings a plan file of version 1 up to date. It does not say what its stages do.

Its job is a chain of steps, which is still laid out with the same stages and file names. So the
work follows from the scheduler's graph.
"""

import msgspec

from kreduce.model.formats import InputFormat, OutputFormat
from kreduce.model.stages import StageGraph
from kreduce.model.work import AnyWork
from kreduce.plan.layout import lay_out
from kreduce.program.model import Input, Output, Program, Source, Step

MAGIC = b"krplan\x00\x01"


class Header(msgspec.Struct):
    splits: int
    input_format: InputFormat | None
    output_format: OutputFormat
    files: str | None


def work_of(header: Header, graph: StageGraph) -> dict[str, AnyWork]:
    tasks = {node.name: node.tasks for node in graph.nodes}
    rounds = {graph.nodes[loop.first].step: loop.at_most for loop in graph.loops}
    source, steps = Source(Input()), []
    for name in (outline.name for outline in graph.steps):
        # The layout asks only whether a step has these functions.
        reducer, until = (
            print if f"{kind}-{name}" in tasks else None for kind in ("reduce", "until")
        )
        step = Step(
            name, [source], [None], reducer=reducer, until=until, rounds=rounds.get(name, 0)
        )
        step.total_order = f"sample-{name}" in tasks
        steps.append(step)
        source = Source(step)
    program = Program(steps, [Output(source)])
    return lay_out(program, [header.splits], lambda step: tasks[f"reduce-{step.name}"])[1]
