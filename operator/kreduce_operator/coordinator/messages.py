"""Between the scheduler's records and the protocol's messages."""

import math
import re
import textwrap
from collections.abc import Mapping
from itertools import islice, pairwise
from typing import TypeVar

import msgspec

from kreduce.model.activity import PROFILE_PARTS
from kreduce.model.ranges import from_ranges, group_ranges
from kreduce.model.shapes import WorkerShape
from kreduce.model.spec import MAX_COUNTER_NAME, MAX_TASKS
from kreduce.model.stages import MAX_GRAPH_BYTES, MAX_STAGES, PLAN, Edge, Need, Round, StageGraph
from kreduce.protocol import EMPTY, pack_counters, pack_handovers, unpack_counters
from kreduce.protocol import coordinator_pb2 as pb
from kreduce_operator.scheduler.attempt import Account, AttemptId, Failure, Profile, Reuse, Success
from kreduce_operator.scheduler.scheduler import Scheduler
from kreduce_operator.scheduler.stage import Stage

MAX_LINE = 600
MAX_WHY = 120  # the status holds one for each stage
MAX_TRACEBACK = 2500
MAX_PRINTED = 1000
MAX_DOUBLINGS = 64
MAX_NAMED = 50  # keys or functions
_Amount = TypeVar("_Amount", int, float)


class BadMessageError(ValueError):
    """No worker of ours sends this. Job code holds a worker's token, so it is not trusted."""


def _require(condition: object, what: str) -> None:
    if not condition:
        raise BadMessageError(f"malformed {what}")


def one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= MAX_LINE else line[: MAX_LINE - 3] + "..."


def read_id(id: pb.AttemptId) -> AttemptId:
    _require(re.fullmatch(r"[0-9]{1,9}(-[0-9]{1,9}){2}", id.attempt), "attempt name")
    return AttemptId(id.stage, id.index, id.attempt)


def write_id(id: AttemptId) -> pb.AttemptId:
    return pb.AttemptId(stage=id.stage, index=id.task, attempt=id.name)


def read_shape(shape: pb.Shape) -> WorkerShape:
    _require(shape.doublings < MAX_DOUBLINGS, "shape")
    return WorkerShape(shape.step, shape.doublings, shape.can_grow)


def read_outcome(report: pb.Report) -> Success | Failure | None:
    if not report.WhichOneof("outcome"):
        return None
    if report.HasField("failure"):
        return _read_failure(report.failure)
    result = report.result
    return Success(
        counters=_read_counters(result.counters),
        empty=result.empty,
        graph=_read_graph(result.graph) if report.id.stage == PLAN else None,
        reuse=_read_reuse(result.reuse) if result.HasField("reuse") else Reuse(),
        ends_loop=result.ends_loop,
        why_unfuse=one_line(result.why_unfuse),
        bytes_read=min(result.bytes_read, 2**62),
        warnings={one_line(kind): one_line(line) for kind, line in sorted(result.warnings.items())},
        input=one_line(result.input),
        heavy_keys=_read_named(result.heavy_keys),
        profile=_read_profile(result.profile) if result.HasField("profile") else None,
        pieces=result.pieces,
        failed_piece=min(result.failed_piece, max(result.pieces - 1, 0)),
        failure=_read_failure(result.failure) if result.HasField("failure") else None,
    )


def read_account(account: pb.Account) -> Account:
    _require(0 <= account.waited < math.inf and 0 <= account.seconds < math.inf, "time")
    _require(0 <= account.share <= 1, "share")
    size, records = min(account.size, 2**62), min(account.records, 2**62 // MAX_TASKS)
    return Account(account.waited, account.seconds, size, records, account.share, account.calls)


def read_rate_share(request: pb.HeartbeatRequest) -> float:
    _require(0 <= request.rate_share < math.inf, "share of the rate")
    return request.rate_share


def _read_named(amounts: Mapping[str, _Amount]) -> dict[str, _Amount]:
    _require(all(0 <= amount < 2**62 for amount in amounts.values()), "amount")
    return {one_line(name[:MAX_WHY]): amounts[name] for name in islice(amounts, MAX_NAMED)}


def _read_profile(profile: pb.Profile) -> Profile:
    _require(set(profile.parts) <= {*PROFILE_PARTS}, "profile")
    return Profile(_read_named(profile.parts), _read_named(profile.functions))


def _read_counters(packed: pb.Counters) -> dict[str, float]:
    counters = unpack_counters(packed)
    _require(all(len(name) <= MAX_COUNTER_NAME for name in counters), "counter name")
    own = sum(name.startswith("kreduce.") for name in counters)  # a few for each input and output
    _require(own <= 4 * MAX_STAGES, "counter name")
    return counters


def _read_reuse(reuse: pb.Reuse) -> Reuse:
    try:
        tasks = list(islice(from_ranges(reuse.tasks), MAX_TASKS))
    except ValueError as error:
        raise BadMessageError("malformed ranges") from error
    why = textwrap.shorten(reuse.why[:MAX_LINE], MAX_WHY, placeholder="...")
    handovers = [(each.task, each.pieces) for each in reuse.handovers]
    _require(len(dict(handovers)) == len(handovers) and all(n for _, n in handovers), "handover")
    _require(sum(count for _, count in handovers) < MAX_TASKS, "handover")
    return Reuse(tasks, _read_counters(reuse.counters), reuse.spared, why, handovers)


def _read_graph(data: bytes) -> StageGraph:
    _require(len(data) <= MAX_GRAPH_BYTES, "plan")
    try:
        graph = msgspec.json.decode(data, type=StageGraph)
    except msgspec.DecodeError as error:
        raise BadMessageError("malformed plan") from error
    _check_graph(graph)
    if graph.fallback:
        _require(not graph.fallback.fallback, "plan")
        _check_graph(graph.fallback)
    return graph


def _check_graph(graph: StageGraph) -> None:
    nodes, loops = graph.nodes, graph.loops
    _require(1 < len(nodes) <= MAX_STAGES and nodes[0] == StageGraph().nodes[0], "plan")
    _require(len({node.name for node in nodes}) == len(nodes), "plan")
    _require(all(0 < loop.first <= loop.last < len(nodes) - 1 for loop in loops), "loop")
    _require(all(loop.at_most > 0 for loop in loops), "loop")
    _require(all(one.last < other.first for one, other in pairwise(loops)), "loop")
    for index, node in enumerate(nodes):
        _require(re.fullmatch(r"[-@\w]{1,100}", node.name), "stage name")
        _require(0 < node.tasks <= MAX_TASKS and 0 <= node.first_tasks <= MAX_TASKS, "stage")
        loop = graph.loop_of(index)
        if node.looks_up:
            after = nodes[index + 1] if index + 2 < len(nodes) else node
            _require(not after.looks_up and graph.loop_of(index + 1) == loop, "lookup")
            _require(Edge(index, Need.WINNERS) in after.reads, "lookup")
        for edge in node.reads:
            previous = loop.stages if loop else ()
            _require(
                edge.stage in (previous if edge.round is Round.PREVIOUS else range(index)), "edge"
            )


def _read_failure(failure: pb.Failure) -> Failure:
    _require(re.fullmatch(r"[A-Z][A-Za-z]{0,63}", failure.reason), "reason")
    named = (
        (task, name) for name, text in failure.lost.tasks.items() for task in from_ranges(text)
    )
    try:
        lost = dict(islice(named, MAX_TASKS))
    except ValueError as error:
        raise BadMessageError("malformed ranges") from error
    return Failure(
        reason=failure.reason,
        message=one_line(failure.message),
        place=one_line(failure.place),
        traceback=failure.traceback[-MAX_TRACEBACK:],
        lost_stage=failure.lost.stage,
        lost=lost,
        printed=failure.printed[-MAX_PRINTED:],
    )


def stage_template(scheduler: Scheduler) -> pb.Task:
    """What all tasks of the present stage have in common."""
    history = scheduler.history
    if scheduler.verdict:
        return pb.Task()
    counted = (s for s in history.stages.values() if s.complete and s is not history.current)
    return pb.Task(
        reads=map(_winners, history.reads()),
        counters={stage.name: pack_counters(stage.counters) for stage in counted},
        old_rounds={
            history.graph.nodes[first].name: pack_counters(loop.counters)
            for first, loop in history.loops.items()
        },
        is_fallback=history.graph.is_fallback,
        totals=pack_counters(history.finished_counters),
        graph=msgspec.json.encode(history.graph) if history.graph.plan_lacks_work else b"",
    )


def _winners(stage: Stage) -> pb.Winners:
    tasks = group_ranges(stage.winners | dict.fromkeys(stage.empty, EMPTY))
    planned, handovers = stage.lineage.planned, pack_handovers(stage.lineage)
    return pb.Winners(stage=stage.name, total=planned, tasks=tasks, handovers=handovers)


def add_piece(task: pb.Task, stage: Stage) -> None:
    """Tells a piece whose it is."""
    if (parent := stage.lineage.parent_of(task.id.index)) is not None:
        task.piece = 1 + stage.lineage.pieces[parent].index(task.id.index)
        task.reads.add(stage=stage.name, tasks={stage.winners[parent]: str(parent)})
