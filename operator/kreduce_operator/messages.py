"""Between the scheduler's records and the protocol's messages."""

import re
from itertools import islice

from kreduce.protocol import EMPTY, pack_counters, unpack_counters
from kreduce.protocol import coordinator_pb2 as pb
from kreduce.ranges import from_ranges, group_ranges
from kreduce.spec import MAX_COUNTER_NAME, MAX_REDUCERS, MAX_STEPS, MAX_TASKS
from kreduce_operator.scheduler.attempt import AttemptId, Failure, Success
from kreduce_operator.scheduler.checkpoint import add_counters
from kreduce_operator.scheduler.route import Kind, Route, Step
from kreduce_operator.scheduler.scheduler import Scheduler
from kreduce_operator.scheduler.stage import Stage

MAX_LINE = 600
MAX_TRACEBACK = 2500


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


def read_outcome(report: pb.Report) -> Success | Failure | None:
    if not report.WhichOneof("outcome"):
        return None
    if report.HasField("failure"):
        return _read_failure(report.failure)
    result = report.result
    counters = unpack_counters(result.counters)
    _require(all(len(name) <= MAX_COUNTER_NAME for name in counters), "counter name")
    _require(sum(name.startswith("kreduce.") for name in counters) < 16, "counter name")
    return Success(
        counters=counters,
        empty=result.empty,
        route=_read_plan(result.plan) if report.id.stage == Kind.PLAN else None,
        converged=result.holds,
        bytes_read=min(result.bytes_read, 2**62),
        warnings={one_line(kind): one_line(line) for kind, line in sorted(result.warnings.items())},
    )


def _read_plan(plan: pb.Plan) -> Route:
    steps = tuple(Step(s.partitions, s.samples, s.rounds, s.until) for s in plan.steps)
    _require(0 < plan.splits <= MAX_TASKS and 0 < len(steps) <= MAX_STEPS + 1, "plan")
    _require(all(s.partitions <= MAX_REDUCERS and s.until <= s.rounds for s in steps), "plan")
    _require(not steps[-1].rounds, "plan")
    return Route(plan.splits, steps)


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
    )


def stage_template(scheduler: Scheduler) -> pb.Task:
    """What all tasks of the present stage have in common."""
    pipeline, stage = scheduler.pipeline, scheduler.stage
    route, position = pipeline.route, stage.position
    task = pb.Task(kind=getattr(pb.Task, position.kind.name), step=position.step)
    if not route or position.kind is Kind.CLEAN:
        return task
    task.plan.CopyFrom(_winners(pipeline.stages[0]))
    task.counters.CopyFrom(pack_counters(pipeline.given_counters()))
    finished = add_counters(pipeline.past.counters, *(s.counters for s in pipeline.stages[:-1]))
    task.totals.CopyFrom(pack_counters(finished))
    if source := pipeline.source(stage):
        task.source.CopyFrom(_winners(source))
    if position.kind is Kind.COMMIT:
        first, tasks = pipeline.first_map()
        task.first_map.CopyFrom(pb.Winners(stage=first.name, total=route.splits, tasks=tasks))
        return task
    task.partitions = route.steps[position.step - 1].partitions
    task.final = route.is_final(position)
    if (before := pipeline.stages[-2]).position.kind is Kind.SAMPLE:
        task.sample.CopyFrom(_winners(before))
    return task


def _winners(stage: Stage) -> pb.Winners:
    tasks = group_ranges(stage.winners | dict.fromkeys(stage.empty, EMPTY))
    return pb.Winners(stage=stage.name, total=stage.total, tasks=tasks)
