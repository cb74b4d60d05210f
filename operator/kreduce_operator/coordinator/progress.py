"""The scheduler's state as people read it: the fields of a MapReduceJob's status."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from msgspec import Struct

from kreduce.model.ranges import to_ranges
from kreduce.model.shape_counters import without_shapes
from kreduce.model.spec import doc
from kreduce.model.stages import Loop, StageKind, run_name, slug
from kreduce_operator.scheduler.checkpoint import Checkpoint, Counters, LoopState
from kreduce_operator.scheduler.history import History, Run
from kreduce_operator.scheduler.scheduler import Scheduler

Phase = Literal["Pending", "Mapping", "Reducing", "Suspended", "Succeeded", "Failed"]


class StageStatus(Struct, omit_defaults=True):
    name: Annotated[str, doc("map-1, reduce-1, ...; map-2.3 is round 3, rounds-2 the old rounds.")]
    total: Annotated[int, doc("The number of tasks.")]
    completed: Annotated[str, doc("The completed tasks, as ranges: 0-4,6.")] = ""
    running: Annotated[str, doc("The tasks in progress. The rest are idle.")] = ""
    step: Annotated[str, doc("The step that it belongs to.")] = ""
    reused: Annotated[int, doc("How many of the completed tasks the cache had.")] = 0
    why: Annotated[str, doc("With a cache: why the other tasks run again.")] = ""
    rounds: Annotated[int, doc("For a loop's old rounds: how many stand here as one.")] = 0

    @property
    def label(self) -> str:
        return f"rounds 1-{self.rounds} of {self.step}" if self.rounds else self.name


class StepStatus(Struct, omit_defaults=True, rename="camel"):
    name: Annotated[str, doc("Its `name`, or that of its variable, or its number.")]
    state: Annotated[Literal["Waiting", "Running", "Done", "Failed"], doc("How far it is.")]
    sources: Annotated[list[str], doc("What it reads: STEP, STEP[TAG] or input NAME.")] = []
    side: Annotated[list[str], doc("What it has as side data.")] = []
    outputs: Annotated[
        list[str], doc("The outputs that it writes. An empty name is the only one.")
    ] = []
    round: Annotated[int, doc("For a Repeat: the round that it is in, or ended with.")] = 0
    at_most: Annotated[int, doc("For a Repeat: the most rounds that it may have.")] = 0
    seconds: Annotated[
        float, doc("How long its tasks have kept the job busy, with those of fused steps.")
    ] = 0
    round_seconds: Annotated[list[float], doc("The same for its last rounds, up to `round`.")] = []
    reused_percent: Annotated[int, doc("Of its tasks, those that the cache had.")] = 0
    workers: Annotated[int, doc("Those that run its tasks. Afterwards: the most at once.")] = 0

    @property
    def label(self) -> str:
        """Its state, for people."""
        if self.state == "Done" and self.reused_percent == 100:
            return "Reused"
        return f"{self.state}, {self.reused_percent}% reused" if self.reused_percent else self.state


class CurrentStage(Struct, omit_defaults=True, rename="camel"):
    stage: Annotated[str, doc("Its name.")]
    percent: Annotated[int, doc("How much of it is done, also within the running tasks.")] = 0
    records: Annotated[int, doc("For a map stage: the records that the mapper has done.")] = 0
    completed_records: Annotated[int, doc("Of those, the records of completed tasks.")] = 0
    calls_per_second: Annotated[float, doc("Of a slow mapper, lately, with retries.")] = 0
    rate: Annotated[str, doc("The most calls that its step may make.")] = ""
    seconds_left: Annotated[int | None, doc("An estimate for this stage, or for `loop`.")] = None
    loop: Annotated[str, doc("A Repeat, if `secondsLeft` is for all of its rounds.")] = ""
    may_end_early: Annotated[bool, doc("Whether that Repeat has an `until`.")] = False
    later_stages: Annotated[int, doc("The stages that `secondsLeft` leaves out.")] = 0
    oldest_task: Annotated[int, doc("The running task that began first.")] = 0
    oldest_seconds: Annotated[float, doc("How long that has run.")] = 0


class FailureStatus(Struct, omit_defaults=True):
    task: Annotated[str, doc("The stage and the task's index: map-1/3.")]
    pod: Annotated[str, doc("The worker that ran the attempt.")]
    reason: Annotated[str, doc("The kind of failure.")]
    message: Annotated[str, doc("What went wrong, in one line.")]
    input: Annotated[str, doc("The input file and line, or the key.")] = ""
    traceback: Annotated[str, doc("The end of the job's own traceback.")] = ""
    printed: Annotated[str, doc("The last lines that the attempt printed.")] = ""


class HeavyKey(Struct):
    key: Annotated[str, doc("The key, as Python writes it.")]
    task: Annotated[int, doc("Its partition.")]
    bytes: Annotated[int, doc("The size of its values. For tables, an estimate.")]


class FunctionTime(Struct):
    name: Annotated[str, doc("The function, and its file.")]
    seconds: Annotated[float, doc("Spent in it, and in the libraries that it calls.")]


class StageProfile(Struct):
    stage: Annotated[str, doc("The stage, with all of its rounds.")]
    seconds: Annotated[dict[str, float], doc("In reading, job_code, shuffle, writing and other.")]
    functions: Annotated[list[FunctionTime], doc("The job's slowest functions.")]


class Skew(Struct, rename="camel", omit_defaults=True):
    stage: Annotated[str, doc("The stage.")]
    slowest_task: Annotated[int, doc("The completed task that took longest.")]
    slowest_seconds: Annotated[float, doc("How long it took.")]
    median_seconds: Annotated[float, doc("How long the median task took.")]
    largest_task: Annotated[int, doc("The task that read most: in a reduce, the partition.")]
    largest_bytes: Annotated[int, doc("How much it read.")]
    median_bytes: Annotated[int, doc("How much the median task read.")]
    heaviest_keys: Annotated[list[HeavyKey], doc("With spec.profile: the keys that skew it.")] = []
    tasks: Annotated[int, doc("How many completed tasks these figures cover.")] = 0


class Progress(Struct, kw_only=True):
    phase: Annotated[Phase, doc("Where the job is.")]
    message: Annotated[str, doc("One line: why it waits, or why it failed.")] = ""
    maps: Annotated[
        str, doc("Completed and total map tasks, for display. In a loop: of its round.")
    ] = ""
    reduces: Annotated[str, doc("The same for reduce tasks.")] = ""
    stages: Annotated[list[StageStatus], doc("The map and reduce stages.")] = []
    current: Annotated[CurrentStage | None, doc("The stage that is under way.")] = None
    steps: Annotated[list[StepStatus], doc("The job's graph.")] = []
    failures: Annotated[list[FailureStatus], doc("The last few failed attempts.")] = []
    warnings: Annotated[list[str], doc("Things that are allowed, and probably not meant.")] = []
    counters: Annotated[Counters, doc("The sums of kreduce.count over completed tasks.")] = {}
    skew: Annotated[list[Skew], doc("How uneven the tasks of the last few stages were.")] = []
    profile: Annotated[list[StageProfile], doc("With spec.profile: the longest stages.")] = []
    checkpoint: Annotated[Checkpoint, doc("What the operator resumes from. Not for clients.")]


def summarise(
    scheduler: Scheduler, failures: Sequence[FailureStatus], skew: list[Skew], message: str
) -> Progress:
    history = scheduler.history
    stages = list(_stages(history))

    nodes = history.graph.nodes
    # A loop's total grows with its rounds, so a count of them all would always look nearly done.
    loop = None if scheduler.verdict else history.graph.loop_of(nodes.index(history.current.node))

    def tally(kind: StageKind) -> str:
        done = total = 0
        for index in loop.stages if loop else range(len(nodes)):
            if nodes[index].kind is kind:
                stage = history.stages.get(Run(index, round := history.round_of(index)))
                earlier = 0 if loop else _tasks_before(history, index, round)
                done += earlier + (stage.done if stage else 0)
                total += earlier + (stage.total if stage else nodes[index].tasks_in(round))
        in_round = f" in round {history.current.round}" if loop and total else ""
        return f"{done}/{total}{in_round}" if stages else ""

    return Progress(
        phase=_phase(scheduler),
        message=message,
        maps=tally(StageKind.MAP),
        reduces=tally(StageKind.REDUCE),
        stages=stages,
        steps=list(_steps(scheduler, stages)),
        failures=list(failures),
        warnings=list(scheduler.warnings.values()),
        counters=without_shapes(history.counters()),
        skew=skew,
        checkpoint=scheduler.checkpoint(),
    )


def _phase(scheduler: Scheduler) -> Phase:
    if scheduler.verdict:
        return "Succeeded" if scheduler.verdict.succeeded else "Failed"
    if scheduler.suspended:
        return "Suspended"
    history = scheduler.history
    if not scheduler.is_planned:
        return "Pending"
    so_far = history.graph.nodes[: history.graph.nodes.index(history.current.node) + 1]
    telling = StageKind.SURVEY, StageKind.SAMPLE, StageKind.MAP, StageKind.REDUCE
    last = next((node.kind for node in reversed(so_far) if node.kind in telling), None)
    return "Reducing" if last is StageKind.REDUCE else "Mapping"


def _tasks_before(history: History, index: int, round: int) -> int:
    """The number of a stage's tasks in the rounds before this one."""
    node = history.graph.nodes[index]
    return node.tasks_in(1) + node.tasks * (round - 2) if round > 1 else 0


def _stages(history: History) -> Iterator[StageStatus]:
    """The stages that have run or are sure to. A loop's old rounds stand as one."""
    for index in range(len(history.graph.nodes)):
        if not (loop := history.graph.loop_of(index)):
            yield from _stage(history, Run(index))
        elif index == loop.first:
            yield from _rounds(history, loop)


def _rounds(history: History, loop: Loop) -> Iterator[StageStatus]:
    nodes, latest = history.graph.nodes, history.round_of(loop.first)
    shown = [index for index in loop.stages if nodes[index].moves_data]
    if old := sum(_tasks_before(history, index, latest - 1) for index in shown):
        name = f"rounds-{slug(nodes[loop.first].step)}"
        older = (
            s for run, s in history.stages.items() if run.node in shown and run.round < latest - 1
        )
        reused = history.loops.get(loop.first, LoopState()).reused + sum(s.reused for s in older)
        step = nodes[loop.first].step
        yield StageStatus(name, old, _all(old), step=step, reused=reused, rounds=latest - 2)
    for round in range(max(1, latest - 1), latest + 1):
        for index in shown:
            yield from _stage(history, Run(index, round), is_over=round < latest)


def _stage(history: History, run: Run, is_over: bool = False) -> Iterator[StageStatus]:
    node, stage = history.graph.nodes[run.node], history.stages.get(run)
    if node.moves_data:
        total = stage.total if stage else node.tasks_in(run.round)
        status = StageStatus(run_name(node.name, run.round), total, step=node.step)
        if stage:
            status.reused, status.why = stage.reused, stage.why
        if is_over or (stage and stage.complete):
            status.completed = _all(total)
        elif stage:
            status.completed, status.running = to_ranges(stage.winners), to_ranges(stage.running)
        yield status


def _all(total: int) -> str:
    return f"0-{total - 1}" if total > 1 else "0"


def _steps(scheduler: Scheduler, stages: list[StageStatus]) -> Iterator[StepStatus]:
    history = scheduler.history
    nodes = history.graph.nodes
    to_come = [nodes[run.node] for run in history.to_come()]
    unfinished = {name for node in to_come for name in (node.step, *node.fused)}
    begun = {stage.node.step: stage.round for stage in history.stages.values()}
    most_rounds = {nodes[loop.first].step: loop.at_most for loop in history.graph.loops}
    tasks, reused = Counter[str](), Counter[str]()
    for each in stages:
        tasks[each.step] += each.total
        reused[each.step] += each.reused
    for step in history.graph.steps:
        status = StepStatus(step.name, "Done", [*step.sources], [*step.side], [*step.outputs])
        status.round, status.at_most = begun.get(step.name, 0), most_rounds.get(step.name, 0)
        if reused[step.name]:
            status.reused_percent = max(1, 100 * reused[step.name] // tasks[step.name])
        is_current = step.name in (history.current.node.step, *history.current.node.fused)
        if is_current and scheduler.verdict:  # a job that succeeds ends in the commit
            status.state = "Failed"
        elif step.name in unfinished:
            status.state = "Running" if is_current else "Waiting"
        yield status
