"""Brings a checkpoint of format 1 up to date. It knew a job as a chain of steps, not as a graph."""

from functools import partial
from typing import Any

import msgspec

from kreduce.model.stages import (
    PLAN,
    Edge,
    Loop,
    Need,
    Node,
    Round,
    StageGraph,
    StepOutline,
    run_name,
    split_run_name,
)
from kreduce_operator.scheduler.checkpoint import (
    FORMAT,
    Checkpoint,
    Counters,
    LoopState,
    SavedStage,
    add_counters,
)


class _Step(msgspec.Struct):
    partitions: int = 0
    samples: bool = False
    rounds: int = 0
    until: bool = False


class _Chain(msgspec.Struct):
    splits: int
    steps: list[_Step]


def _lap(run: str) -> tuple[int, int]:
    """The step and the round of a stage."""
    stage, round = split_run_name(run)
    return int(stage.partition("-")[2] or 0), round


def _graph_of(plan: _Chain) -> StageGraph:
    nodes, loops, outlines = [Node(PLAN)], [], []
    source, width, first_map = 0, plan.splits, 0
    for number, step in enumerate(plan.steps, 1):
        name, first = str(number), len(nodes)
        map_at = first + step.samples
        last = map_at + bool(step.partitions)
        reads = [Edge(source, round=Round.ENTRY if step.rounds else Round.LATEST)] * bool(source)
        reads += [Edge(last, round=Round.PREVIOUS)] * bool(step.rounds)
        if step.samples:
            nodes.append(Node(f"sample-{name}", 1, tuple(reads), step=name))
            reads.append(Edge(first))
        later = (step.partitions or width) if step.rounds else width
        first_tasks = 0 if later == width else width
        add = partial(Node, step=name, moves_data=True)
        nodes.append(add(f"map-{name}", later, tuple(reads), first_tasks=first_tasks))
        if step.partitions:
            nodes.append(add(f"reduce-{name}", step.partitions, (Edge(map_at),)))
        if step.until:
            nodes.append(Node(f"until-{name}", 1, (Edge(last, Need.COUNTERS),), step=name))
        if step.rounds:
            loops.append(Loop(first, len(nodes) - 1, step.rounds, step.until))
        outputs = ("",) * (number == len(plan.steps))
        outlines.append(StepOutline(name, (str(number - 1) if source else "input",), (), outputs))
        source, width, first_map = last, step.partitions or width, first_map or map_at
    staged = Edge(source, Need.WINNERS), Edge(first_map, Need.WINNERS, Round.FIRST)
    nodes.append(Node("commit", 1, staged, commits=True))
    return StageGraph(tuple(nodes), tuple(loops), tuple(outlines), plan_lacks_work=True)


def upgrade_checkpoint(old: dict[str, Any]) -> Checkpoint:
    route, past = old.pop("route", None), old.pop("past")
    graph = _graph_of(msgspec.convert(route, _Chain)) if route else StageGraph()
    index = {node.name: number for number, node in enumerate(graph.nodes)}
    stages = []
    for fields in old.pop("stages"):
        at = fields.pop("position")
        node = index[f"{at['kind']}-{at['step']}" if "step" in at else at["kind"]]
        place = {"node": node, "round": at.get("round", 0)}
        stages.append(msgspec.convert(fields | place, SavedStage))
    current = stages[-1].node
    forgotten, loops = _upgrade_past(past, graph)
    stages[1:1] = forgotten
    for loop in (loop for loop in graph.loops if loop.last < current):
        ended = max(stage.round for stage in stages if stage.node == loop.first)
        loops[loop.first] = LoopState(ended, loops.get(loop.first, LoopState()).folded)
    checkpoint = msgspec.convert(old | {"format": FORMAT}, Checkpoint)
    checkpoint.graph, checkpoint.stages, checkpoint.loops = graph, stages, loops
    checkpoint.committing = graph.nodes[current].commits  # it may have begun: nothing tells
    return checkpoint


def _upgrade_past(
    past: dict[str, Any], graph: StageGraph
) -> tuple[list[SavedStage], dict[int, LoopState]]:
    """Format 1 kept of its old stages only each step's last round, and two sums of counters."""
    last_rounds = {str(at["step"]): at.get("round", 0) for at, _ in past.get("totals", ())}
    stages: dict[str, SavedStage] = {}
    for number, node in enumerate(graph.nodes):
        if (last := last_rounds.get(node.step)) is not None:
            for round in {min(last, 1), last}:
                saved = SavedStage(number, round, deleted=True, retired=True)
                stages[run_name(node.name, round)] = saved
    loops = {
        loop.first: LoopState(folded=last - 1)
        for loop in graph.loops
        if (last := last_rounds.get(graph.nodes[loop.first].step, 0)) > 2
    }
    if stages:
        # The old stages' counters are known only as a sum, which goes to the first map. Their files
        # are gone, so if any must run again, all do, and then that sum is dropped with the first.
        step, round = max(map(_lap, stages))
        first = stages.get("map-1") or stages["map-1.1"]
        latest: Counters = past.get("lastCounters", {})
        rest = add_counters(past.get("counters", {}), {name: -n for name, n in latest.items()})
        first.counters = {name: n for name, n in rest.items() if n or name not in latest}
        first.winners, first.retired = past["firstMap"], False
        last_map = stages[run_name(f"map-{step}", round)]
        last_map.counters = add_counters(last_map.counters, latest)
    return list(stages.values()), loops
