"""The border to the first release: its workers (protocol 1), and its checkpoints (format 1).

Both know a job as a chain of steps. This turns the chain into a graph of stages on the way in,
and a task of that graph into their kind of task on the way out. Nothing else here knows of them.
"""

import re
from functools import partial
from typing import Any

import msgspec

from kreduce.protocol import coordinator_pb2 as pb
from kreduce.protocol import pack_counters, released_pb2, unpack_counters
from kreduce.spec import MAX_STEPS, Spec
from kreduce.stages import (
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

VERSION = 1
SERVICE = "kreduce.v1.Coordinator"
WAY_OUT = "the workers' image is built on an older kreduce: build it again FROM the operator's"

# What Python says when a job uses a name or an argument that the released job API lacks.
_NEWER_API = re.compile(
    r"from 'kreduce'|'kreduce' has no attribute|(Step|Repeat)\.__init__\(\) got an unexpected"
)
_FIELDS = {
    "": "app code streaming args input output storage params filesFrom requirements workers"
    " processes reducers image resources template maxAttempts maxBadRecords backupTasks"
    " taskTimeoutSeconds startTimeoutSeconds suspend activeDeadlineSeconds ttlSecondsAfterFinished",
    "input": "paths format encoding splitSize delimiter",
    "output": "path format separator compression overwrite",
    "storage": "claimName size scratch keep",
}


# Workers


def why_too_old(spec: Spec, graph: StageGraph) -> str | None:
    """What the job needs that a released worker does not have."""
    fields = msgspec.to_builtins(spec)
    for group, known in _FIELDS.items():
        for name in set(fields.get(group, {}) if group else fields) - set(known.split()):
            return f"the job sets {f'{group}.{name}'.lstrip('.')}, but {WAY_OUT}"
    if len(graph.nodes) > 1 and not graph.released:
        return f"the job was planned by this kreduce, but {WAY_OUT}"
    return None


def translate_reports(reports: Any) -> None:
    for report in reports:
        if report.id.stage == PLAN and report.HasField("result"):
            plan = released_pb2.Plan.FromString(report.result.graph)
            report.result.graph = msgspec.json.encode(_graph_of(plan))
        elif _NEWER_API.search(report.failure.message):
            report.failure.message += f": {WAY_OUT}"


def translate_reply(reply: pb.PollReply, graph: StageGraph) -> released_pb2.PollReply:
    task = _translate_task(reply.task, graph) if reply.HasField("task") else None
    return released_pb2.PollReply(task=task, over=reply.over, more=reply.more)


def _translate_task(task: pb.Task, graph: StageGraph) -> released_pb2.Task:
    stage, round = split_run_name(task.id.stage)
    kind, _, step = stage.partition("-")
    old = released_pb2.Task(
        id=task.id,
        kind=released_pb2.Task.Kind.Value(kind.upper()),
        step=int(step or 0),
        totals=task.totals,
        free=task.delete,
        capacity=task.capacity,
        alone=task.alone,
    )
    if not task.reads:
        return old
    plan, *reads = task.reads
    old.plan.CopyFrom(plan)
    if kind == "commit":
        old.source.CopyFrom(reads[0])
        old.first_map.CopyFrom(reads[-1])
        return old
    for winners in reads:
        (old.sample if winners.stage.startswith("sample") else old.source).CopyFrom(winners)
    old.partitions = task.released_tasks.get(f"reduce-{step}", 0)
    old.final = stage == graph.nodes[-2].name
    laps = {name: _lap(name) for name in task.counters}
    own = old.step, round
    seen = (
        own if kind == "until" else max((lap for lap in laps.values() if lap < own), default=None)
    )
    counted = (unpack_counters(task.counters[name]) for name, lap in laps.items() if lap == seen)
    old.counters.CopyFrom(pack_counters(add_counters(*counted)))
    return old


def _lap(run: str) -> tuple[int, int]:
    """The step and the round of a stage."""
    stage, round = split_run_name(run)
    return int(stage.partition("-")[2] or 0), round


def _graph_of(plan: released_pb2.Plan) -> StageGraph:
    nodes, loops, outlines = [Node(PLAN)], [], []
    source, width, first_map = 0, plan.splits, 0
    for number, step in enumerate(plan.steps[: MAX_STEPS + 1], 1):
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
    return StageGraph(tuple(nodes), tuple(loops), tuple(outlines), released=True)


# Checkpoints


def upgrade_checkpoint(old: dict[str, Any]) -> Checkpoint:
    route, past = old.pop("route", None), old.pop("past")
    graph = _graph_of(released_pb2.Plan(**route)) if route else StageGraph()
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
