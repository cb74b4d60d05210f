"""Works out the digest of each task of a stage, from its recipe and what the task will read."""

from collections import Counter
from collections.abc import Iterable, Mapping

from kreduce.cache.notes import digest
from kreduce.cache.results import KeptResult
from kreduce.cache.surroundings import image_digest
from kreduce.model.stages import split_run_name
from kreduce.model.work import (
    Feed,
    JobCodeWork,
    Keep,
    Map,
    MergeSegments,
    Reading,
    Reduce,
    Sample,
    Survey,
)
from kreduce.plan.file import InputState, PlanFile
from kreduce.program.model import Records
from kreduce.protocol import unpack_counters
from kreduce.protocol.coordinator_pb2 import Task
from kreduce.tasks.edges import Edges
from kreduce.tasks.intermediates import Intermediates

ITS_INPUT = "its input"
ITS_COLUMNS = "a column or type further down in its input"


class StageDigests:
    """Job code may be random, so a digest names the very results that its task reads."""

    def __init__(
        self,
        plan: PlanFile,
        task: Task,
        stage: str,
        chosen: Mapping[str, list[KeptResult]],
        intermediates: Intermediates,
        variables: Mapping[str, str],
    ) -> None:
        """`task` is the stage's lookup. `chosen` has the results of the stages that it reads."""
        self._plan = plan
        self._task = task
        self._intermediates = intermediates
        self._round = split_run_name(task.id.stage)[1]
        self._chosen = chosen
        self._recipe = plan.header.recipes[stage]
        work = plan.header.work[stage]
        self.shared = self._recipe.facts | {"a counter that it may read": self._counters(stage)}
        if self._recipe.has_template:  # then the lookup runs in one of the step's own pods
            self.shared["the step's image"] = image_digest(variables)
        reads_side = self._recipe.reads_side
        for name, feeds in (
            work.side.items() if reads_side and isinstance(work, JobCodeWork) else ()
        ):
            self.shared[f"the side data {name!r}"] = self._all_of(feeds)
        if isinstance(work, Map) and work.bounds:
            self.shared["the sample of its keys"] = self._all_of([Feed(work.bounds)])
        if isinstance(work, Map) and work.reading.survey and work.reading.input is not None:
            from kreduce.tasks.surveyed import surveyed

            tables, found = plan.header.inputs[work.reading.input].tables, Feed(work.reading.survey)
            assert tables
            self.shared[ITS_COLUMNS] = digest(surveyed(tables, self._edges([found])).schema)
        self.sources: dict[str, bytes] = {}  # like `shared`, of what each task reads a part of
        self.changed_files = ""  # for people
        assert isinstance(work, Survey | Sample | Map | MergeSegments | Reduce | Keep)
        own, shared = self._each_task(work), digest(*sorted(self.shared.items()))
        # Tasks that read the same, such as nothing, each need a result of their own.
        seen: Counter[bytes] = Counter()
        self.tasks = []
        for each in own:
            seen[each] += 1
            self.tasks.append(digest(shared, self._round, each, seen[each]))

    def _each_task(
        self, work: Survey | Sample | Map | MergeSegments | Reduce | Keep
    ) -> list[bytes]:
        if isinstance(work, Survey | Map):
            return self._each_map_task(work)
        if isinstance(work, Sample):
            # Any key ranges give the right order, so they stay while the input is much the same.
            sources = map(self._source, work.readings)
            return [
                digest(
                    *(s.sample_key if isinstance(s, InputState) else self._read(s) for s in sources)
                )
            ]
        if isinstance(work, MergeSegments):
            self._read(work.feeds)
            edges, (groups, band) = self._edges(work.feeds), work.grid
            files = [
                digest(_names(path for _, path in edges.run_of(n, groups))) for n in range(groups)
            ]
            cells = map(work.cell, range(groups * work.grid.bands(work.partitions)))
            return [digest(files[group], partitions, band) for group, partitions in cells]
        if isinstance(work, Reduce):
            return self._each_reduce_task(work)
        feeds = self._source(work.reading)
        assert isinstance(feeds, list)
        edges, count = self._edges(feeds), work.tasks
        shares = (_names(edges.every_nth(index, count)) for index in range(count))
        whole = digest(self._read(feeds), *shares)
        return [digest(whole, index, count) for index in range(count)]

    def _each_reduce_task(self, work: Reduce) -> list[bytes]:
        whole, count = digest(*map(self._read, work.sources)), work.partitions
        shuffled = [digest(whole, index, count) for index in range(count)]
        if not work.ordered:
            return shuffled
        states = (self._source(reading) for reading in work.ordered.readings)
        changes = (state.changes for state in states if isinstance(state, InputState))
        self.changed_files = ", ".join(filter(None, changes))
        self.sources[ITS_INPUT] = digest(*(own := work.ordered.digests))
        # With no shuffle, a task's result does not depend on its number.
        return list(map(digest, shuffled, own)) if any(work.sources) else own

    def _each_map_task(self, work: Survey | Map) -> list[bytes]:
        source = self._source(work.reading)
        if isinstance(source, InputState):
            self.sources[ITS_INPUT], self.changed_files = digest(*source.splits), source.changes
            return source.splits
        assert isinstance(work, Map)
        self._read(source)
        results = (result for feed in source for result in self._chosen[feed.stage])
        columns = digest(*dict.fromkeys(filter(None, (result.columns for result in results))))
        edges, count = self._edges(source), work.tasks[self._round > 1]
        runs = (edges.run_of(index, count) for index in range(count))
        return [digest(columns, _names(path for _, path in run)) for run in runs]

    def _source(self, reading: Reading) -> InputState | list[Feed]:
        if self._round > 1 or reading.input is None:
            return reading.later if self._round > 1 else reading.feeds
        state = self._plan.header.inputs[reading.input].state
        assert state
        return state

    def _read(self, feeds: list[Feed]) -> bytes:
        for feed in feeds:
            self.sources[f"the result of {feed.stage}"] = self._all_of([feed])
        return self._all_of(feeds)

    def _all_of(self, feeds: list[Feed]) -> bytes:
        return digest(_names(self._edges(feeds).paths()))

    def _edges(self, feeds: list[Feed]) -> Edges:
        return Edges(self._intermediates, self._task, feeds, Records.PAIRS)

    def _counters(self, stage: str) -> bytes:
        """Counters of the stage's own step count only from a loop's second round on."""
        work, seen = self._plan.header.work, []
        for run, counters in (*self._task.counters.items(), *self._task.old_rounds.items()):
            name, round = split_run_name(run)
            if name in self._recipe.counters and (values := unpack_counters(counters)):
                is_own = work[name].step == work[stage].step
                if not is_own or (self._round > 1 and round < self._round):
                    seen.append((run, sorted(values.items())))
        return digest(*sorted(seen))


def _names(paths: Iterable[str]) -> list[str]:
    """Each file's stage and name, which are unique. The cache's own path may change."""
    return ["/".join(path.split("/")[-2:]) for path in paths]
