"""A stage as the layout builds it, and the graph of all, which is what the scheduler gets."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from kreduce.model.stages import (
    COMMIT,
    PLAN,
    Edge,
    Loop,
    Need,
    Node,
    Round,
    StageGraph,
    StageKind,
    StepOutline,
)
from kreduce.model.work import (
    AnyWork,
    Chore,
    Destination,
    Feed,
    Keep,
    Lookup,
    Map,
    MergeSegments,
    Outlet,
    Reduce,
    Survey,
)
from kreduce.program.model import Input, Program, Source, Step


@dataclass(eq=False)
class Stage:
    kind: StageKind
    name: str
    work: AnyWork
    step: Step | None = None
    tasks: int = 1
    first_tasks: int = 0
    reads: list[tuple["Stage", Need, Round]] = field(default_factory=list)
    fused_step: int | None = None  # a copy with this stands for that step's part of the stage

    def outlet(self, outlet: Outlet) -> Feed:
        """Readers that want the same share one."""
        assert isinstance(self.work, Map | Reduce | Keep)
        outlet = replace(outlet, fused_step=self.fused_step)
        if outlet not in self.work.outlets:
            self.work.outlets.append(outlet)
        return Feed(self.name, self.work.outlets.index(outlet))


def graph_of(stages: list[Stage], loops: list[Loop], program: Program) -> StageGraph:
    index = {stage.name: number for number, stage in enumerate(stages, 1)}
    nodes = [Node(PLAN)]
    for stage in stages:
        needs: dict[tuple[int, Round], Need] = {}
        if nodes[-1].looks_up:
            needs[len(nodes) - 1, Round.LATEST] = Need.WINNERS
        for earlier, need, round in stage.reads:
            edge = index[earlier.name], round
            needs[edge] = max(need, needs.get(edge, need))
        outlets: list[Outlet] = getattr(stage.work, "outlets", [])
        fused = (program.steps[each.target] for each in outlets if each.to is Destination.FUSED)
        node = Node(
            stage.name,
            stage.tasks,
            tuple(Edge(at, need, round) for (at, round), need in needs.items()),
            stage.first_tasks if stage.first_tasks != stage.tasks else 0,
            stage.step.name if stage.step else "",
            moves_data=isinstance(stage.work, Survey | Map | MergeSegments | Reduce | Keep),
            commits=stage.name in (Chore.BEGIN, Chore.PLACE, COMMIT),
            looks_up=isinstance(stage.work, Lookup),
            kind=stage.kind,
            fused=tuple(step.name for step in fused),
        )
        nodes.append(node)
    return StageGraph(tuple(nodes), tuple(loops), tuple(_outlines(program)))


def _outlines(program: Program) -> Iterable[StepOutline]:
    def show(source: Source) -> str:
        if isinstance(source.origin, Input):
            return f"input {source.origin.name}".strip()
        return source.origin.name + ("" if source.tag is None else f"[{source.tag[:60]}]")

    for step in program.steps:
        outputs = [output.name for output in program.outputs if output.source.origin is step]
        sources, side = map(show, step.sources), map(show, step.side.values())
        yield StepOutline(step.name, tuple(sources), tuple(side), tuple(outputs), step.asks)
