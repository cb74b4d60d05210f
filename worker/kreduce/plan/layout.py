"""Lays a Program out as stages: the graph for the scheduler, and the work of each for the tasks."""

import copy
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from kreduce.model.merge_grid import Grid
from kreduce.model.spec import MAX_TASKS
from kreduce.model.stages import (
    COMMIT,
    Loop,
    Need,
    Round,
    StageGraph,
    StageKind,
    slug,
)
from kreduce.model.work import (
    AnyWork,
    Chore,
    CommitWork,
    Destination,
    Feed,
    Keep,
    Lookup,
    Map,
    MergeSegments,
    OrderedReading,
    Outlet,
    Reading,
    Reduce,
    Sample,
    Survey,
    Until,
    lookup_name,
)
from kreduce.plan.stage_graph import Stage, graph_of
from kreduce.program.model import Input, Program, Source, Step

_EDGE = Outlet(Destination.EDGE)
# Gets a step, and the numbers of tasks that write and read one of its shuffles.
ChooseGrid = Callable[[Step, int, int], Grid | None]
ChooseChores = Callable[[int], dict[Chore, int]]  # gets the number of tasks that write parts


class Unshuffled(NamedTuple):
    """How a step reads its inputs that lie in order."""

    reading: OrderedReading
    bounds: list[bytes] | None  # by which any other sources are shuffled


_Shuffle = dict[Feed, Stage]  # with the stage that writes each


def lay_out(
    program: Program,
    splits: Sequence[int],
    partitions: Callable[[Step], int],
    has_cache: bool = False,
    grid: ChooseGrid = lambda step, maps, partitions: None,
    chores: ChooseChores = lambda parts: {},
    partial: Collection[Input] = (),
    unshuffled: Callable[[Step], Unshuffled | None] = lambda step: None,
    fused: Collection[Step] = (),
) -> tuple[StageGraph, dict[str, AnyWork]]:
    """`splits` holds the number of map tasks for each of the program's inputs.

    Of the `partial` inputs, the plan has not seen all columns. The `fused` steps run in the tasks
    of their sources.
    """
    layout = _Layout(program, splits, partitions, has_cache, grid, partial, unshuffled)
    for step in program.steps:
        (layout.add_fused_step if step in fused else layout.add_step)(step)
    layout.add_commit(chores)
    work = {stage.name: stage.work for stage in layout.stages}
    return graph_of(layout.stages, layout.loops, program), work


@dataclass
class _Layout:
    _program: Program
    _splits: Sequence[int]
    _partitions: Callable[[Step], int]
    _has_cache: bool
    _grid: ChooseGrid
    _partial: Collection[Input]
    _unshuffled: Callable[[Step], Unshuffled | None]

    def __post_init__(self) -> None:
        program = self._program
        self.stages: list[Stage] = []
        self._inputs = program.inputs
        self.loops: list[Loop] = []
        # For each step and tag: the stages that write it, and the tag under which they do.
        self._writers: dict[Source, list[tuple[Stage, str | None]]] = {}
        self._inputs_read: list[Input] = []
        self._surveys: dict[Input, Stage] = {}
        reads = [each for step in program.steps for each in (*step.sources, *step.side.values())]
        self._readers = Counter([*reads, *(output.source for output in program.outputs)])

    def add_step(self, step: Step) -> None:
        count = self._partitions(step) if step.reduces else 0
        unshuffled = self._unshuffled(step)
        samples = step.total_order and count > 1 and not unshuffled
        in_order = [each.source for each in unshuffled.reading.readings] if unshuffled else []
        positions = [at for at in range(len(step.sources)) if at not in in_order]
        for at in positions:
            self._add_survey(step, at)
        # What a repeated step reads besides the round before is shuffled once, before the loop.
        once = positions[1:] if step.rounds else positions
        sample = self._add_sample(step, count) if samples and once else None
        maps = {
            at: self._add_map(step, at, count, sample) for at in once if not self._fuses(step, at)
        }
        shuffles = {at: self._add_shuffle(step, at, maps.get(at), count) for at in once if count}
        first = len(self.stages)
        if step.rounds:
            sample = sample or (self._add_sample(step, count) if samples else None)
            maps[0] = self._add_map(step, 0, count, sample)
            if count:
                shuffles[0] = self._add_shuffle(step, 0, maps[0], count)
        mapping = [maps[at] for at in sorted(maps)]
        reduce = self._add_reduce(step, shuffles, count) if count else None
        self._writers[Source(step)] = [(stage, None) for stage in ([reduce] if reduce else mapping)]
        for source in self._readers:
            if source.origin is step and source.tag is not None:
                self._writers[source] = [(s, source.tag) for s in (*mapping, reduce) if s]
        if step.rounds:
            self._close_loop(step, first, maps[0], count)

    def add_fused_step(self, step: Step) -> None:
        index, parts = self._program.steps.index(step), []
        for stage, tag in self._writers[step.sources[0]]:
            stage.outlet(Outlet(Destination.FUSED, tag, index))
            parts.append(copy.copy(stage))
            parts[-1].fused_step = index
        for source in {Source(step), *(each for each in self._readers if each.origin is step)}:
            self._writers[source] = [(part, source.tag) for part in parts]

    def add_commit(self, choose_chores: ChooseChores) -> None:
        commit = Stage(StageKind.COMMIT, COMMIT, work := CommitWork(parts=[], skipping=[]))
        for index, output in enumerate(self._program.outputs):
            writers = self._writers[output.source]
            work.parts.append(
                [s.outlet(Outlet(Destination.OUTPUT, t, target=index)) for s, t in writers]
            )
            commit.reads += [(stage, Need.WINNERS, Round.LATEST) for stage, _ in writers]
        work.chores = choose_chores(sum(stage.tasks for stage, _, _ in commit.reads))
        for stage in self.stages:
            if isinstance(stage.work, Map) and stage.work.reading.input is not None:
                work.skipping.append(stage.name)
                commit.reads.append((stage, Need.WINNERS, Round.FIRST))
        for chore, tasks in work.chores.items():
            self.stages.append(
                Stage(StageKind.COMMIT, chore.value, work, tasks=tasks, reads=[*commit.reads])
            )
            commit.reads.append((self.stages[-1], Need.WINNERS, Round.LATEST))
        self.stages.append(commit)

    # Stages

    def _add(self, kind: StageKind, step: Step, work: AnyWork, suffix: str = "") -> Stage:
        work.step = self._program.steps.index(step)
        stage = Stage(kind, f"{kind}-{slug(step.name)}{suffix}", work, step)
        # Its code may read the counters of all that the step reads, so it is undone with those.
        for earlier in step.earlier_steps():
            writers = self._writers[Source(earlier)]
            stage.reads += [(writer, Need.COUNTERS, Round.LATEST) for writer, _ in writers]
        if isinstance(work, Sample | Map | Reduce):
            for name, source in step.side.items():
                work.side[name] = self._connect(stage, source, _EDGE)
        if self._has_cache and not isinstance(work, Until):
            # One list for both, since the lookup must know all that the stage reads.
            lookup = Lookup(step=work.step, stage=stage.name)
            self.stages.append(
                Stage(StageKind.LOOKUP, lookup_name(stage.name), lookup, step, reads=stage.reads)
            )
        self.stages.append(stage)
        return stage

    def _add_survey(self, step: Step, at: int) -> None:
        """A shuffle and side data find the columns of all rows by themselves."""
        input = step.sources[at].origin
        is_only_shuffled = step.by is not None and not (step.mappers[at] or step.combiner)
        if not isinstance(input, Input) or input.is_side or is_only_shuffled:
            return
        if input in self._partial and input not in self._surveys:
            work = Survey(reading=Reading(at, input=(index := self._inputs.index(input))))
            self._surveys[input] = self._add(StageKind.SURVEY, step, work, _source_suffix(step, at))
            self._surveys[input].tasks = self._splits[index]

    def _add_sample(self, step: Step, count: int) -> Stage:
        stage = self._add(StageKind.SAMPLE, step, work := Sample(readings=[], partitions=count))
        in_loop = bool(step.rounds) and len(step.sources) == 1
        work.readings = [self._reading(stage, step, at, in_loop) for at in range(len(step.sources))]
        return stage

    def _add_map(self, step: Step, at: int, count: int, sample: Stage | None) -> Stage:
        work = Map(reading=Reading(at), tasks=(1, 1))
        stage = self._add(StageKind.MAP, step, work, _source_suffix(step, at))
        work.reading = self._reading(stage, step, at, in_loop=bool(step.rounds) and at == 0)
        source = step.sources[at]
        if isinstance(source.origin, Input):
            stage.tasks = self._splits[self._inputs.index(source.origin)]
            self._assign_bad_records(work.reading, source.origin)
        else:
            stage.tasks = min(sum(writer.tasks for writer, _ in self._writers[source]), MAX_TASKS)
        work.tasks = stage.tasks, stage.tasks
        if count:
            stage.outlet(self._shuffle(step, at, count))
        if sample:
            work.bounds = sample.name
            stage.reads.append((sample, Need.FILES, Round.LATEST))
        return stage

    def _assign_bad_records(self, reading: Reading, input: Input) -> None:
        earlier = [each for each in self._inputs_read if each.has_records_of(input)]
        reading.counts_records = not earlier
        reading.lists_unreadable = not any(each.parses_all_of(input) for each in earlier)
        reading.lists_misfits = not any(each.converts_like(input) for each in earlier)
        self._inputs_read.append(input)

    def _add_shuffle(self, step: Step, at: int, map: Stage | None, count: int) -> _Shuffle:
        """What the reducers read of one source: its files, or those of a stage that merges them."""
        outlet = self._shuffle(step, at, count)
        writers = [(map, None)] if map else self._writers[step.sources[at]]
        files = {stage.outlet(replace(outlet, tag=tag)): stage for stage, tag in writers}
        # From a loop's second round on, its map stage has a task for each partition.
        maps = count if step.rounds and at == 0 else sum(stage.tasks for stage in files.values())
        if not (grid := self._grid(step, maps, count)):
            return files
        work = MergeSegments(feeds=list(files), partitions=count, grid=grid)
        stage = self._add(StageKind.MERGE, step, work, _source_suffix(step, at))
        stage.tasks = grid.groups * grid.bands(count)
        stage.reads += [(writer, Need.FILES, Round.LATEST) for writer in files.values()]
        return {Feed(stage.name, band=grid.band): stage}

    def _add_reduce(self, step: Step, shuffles: dict[int, _Shuffle], count: int) -> Stage:
        sources = [shuffles.get(at, {}) for at in range(len(step.sources))]
        work = Reduce(sources=[list(files) for files in sources], partitions=count)
        if unshuffled := self._unshuffled(step):
            work.ordered = unshuffled.reading
        stage = self._add(StageKind.REDUCE, step, work)
        stage.tasks = count
        stage.reads += [(w, Need.FILES, Round.LATEST) for files in sources for w in files.values()]
        return stage

    def _close_loop(self, step: Step, first: int, map: Stage, count: int) -> None:
        assert isinstance(map.work, Map)
        map.first_tasks, map.tasks = map.tasks, count or map.tasks
        map.work.tasks = map.first_tasks, map.tasks
        for stage in self.stages[first:]:
            if stage is map or isinstance(stage.work, Sample):
                work = stage.work
                reading = work.readings[0] if isinstance(work, Sample) else map.work.reading
                reading.later = self._connect(stage, Source(step), _EDGE, Round.PREVIOUS)
        tags = [each for each in self._writers if each.origin is step and each.tag is not None]
        keeps = [
            self._add_keep(step, tag, f"@tag{n}", map.tasks, first) for n, tag in enumerate(tags, 1)
        ]
        if step.until:
            before = self.stages[-1]
            self._add(StageKind.UNTIL, step, Until()).reads.append(
                (before, Need.COUNTERS, Round.LATEST)
            )
        self.loops.append(Loop(first + 1, len(self.stages), step.rounds, step.until is not None))
        for number, (tag, keep) in enumerate(zip(tags, keeps, strict=True), 1):
            whole = (
                self._add_gathering(step, keep, f"@tag{number}-all") if self._has_cache else keep
            )
            self._writers[tag] = [(whole, None)]

    def _add_keep(self, step: Step, source: Source, suffix: str, tasks: int, first: int) -> Stage:
        """A tag holds what all rounds sent to it, so each round adds to that of the one before.

        A cache keeps every round's files, so there each holds only its own round's pairs.
        """
        stage = self._add(
            StageKind.KEEP, step, work := Keep(reading=Reading(0), tasks=tasks), suffix
        )
        stage.tasks = tasks
        work.reading.feeds = self._connect(stage, source, _EDGE)
        # The maps that come before the loop sent theirs only once.
        looping = {each.name for each in self.stages[first:]}
        again = [feed for feed in work.reading.feeds if feed.stage in looping]
        own = stage.outlet(_EDGE)
        work.reading.later = again if self._has_cache else [own, *again]
        stage.reads.append((stage, Need.WINNERS if self._has_cache else Need.FILES, Round.PREVIOUS))
        return stage

    def _add_gathering(self, step: Step, keep: Stage, suffix: str) -> Stage:
        """With a cache: joins the files that the rounds kept, once the loop has ended."""
        reading = Reading(0, feeds=[Feed(keep.name, of_all_rounds=True)])
        stage = self._add(StageKind.KEEP, step, Keep(reading=reading, tasks=keep.tasks), suffix)
        stage.tasks = keep.tasks
        stage.reads.append((keep, Need.FILES, Round.LATEST))
        return stage

    # Edges

    def _reading(self, reader: Stage, step: Step, at: int, in_loop: bool) -> Reading:
        source = step.sources[at]
        if isinstance(source.origin, Input):
            if survey := self._surveys.get(source.origin):
                reader.reads.append((survey, Need.FILES, Round.LATEST))
            return Reading(at, self._inputs.index(source.origin), survey.name if survey else None)
        round = Round.ENTRY if in_loop else Round.LATEST
        return Reading(at, feeds=self._connect(reader, source, _EDGE, round))

    def _connect(
        self, reader: Stage, source: Source, outlet: Outlet, round: Round = Round.LATEST
    ) -> list[Feed]:
        feeds = []
        for writer, tag in self._writers[source]:
            feeds.append(writer.outlet(replace(outlet, tag=tag)))
            reader.reads.append((writer, Need.FILES, round))
        return feeds

    def _shuffle(self, step: Step, at: int, count: int) -> Outlet:
        target, unshuffled = self._program.steps.index(step), self._unshuffled(step)
        bounds = unshuffled.bounds if unshuffled else None
        return Outlet(Destination.SHUFFLE, None, target, at, count, bounds)

    def _fuses(self, step: Step, at: int) -> bool:
        """Whether the source can partition for the step, which then needs no pass of its own."""
        source = step.sources[at]
        has_map_side_code = step.mappers[at] or step.map_task or step.combiner or step.partitioner
        return (
            not (self._program.is_chain or has_map_side_code or step.total_order)
            and step.reduces
            and isinstance(source.origin, Step)
            and not source.origin.rounds
            and source.records is step.records
            and self._readers[source] == 1
        )


def _source_suffix(step: Step, at: int) -> str:
    return f"@{at + 1}" if len(step.sources) > 1 else ""
