"""How each step's rows reach its reducers: by a shuffle into so many partitions, or by ranges."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Protocol

from kreduce.formats.source import Piece
from kreduce.inputs.splitting import MAX_PARTITION, default_reducers
from kreduce.inputs.survey import Survey
from kreduce.model.spec import Spec, allows_any
from kreduce.model.work import OrderedReading, Reading
from kreduce.plan.file import KeptBounds, KeyRange
from kreduce.plan.layout import Unshuffled
from kreduce.plan.step_size import StepSize
from kreduce.plan.table_memory import TableMemory
from kreduce.program.model import Input, Records, Source, Step


class SteadyPartitions(Protocol):
    """A cache keeps the partitions as the last run had them."""

    def partitions(self, step: Step, size: int, capacity: int, largest: int) -> int: ...

    def bounds(
        self, step: Step, choose: Callable[[KeptBounds | None], KeptBounds | None]
    ) -> KeptBounds | None:
        """`choose` gets those of the last run."""

    def digest_of(self, rows: Iterable[tuple[Survey, Piece, object]]) -> bytes:
        """A digest of some pieces, each with what says which of its rows are read."""


class Partitions:
    def __init__(
        self,
        spec: Spec,
        surveys: Mapping[Input, Survey],
        first_entry: int,
        advance: Callable[[], None],
        steady: SteadyPartitions | None,
    ) -> None:
        """`surveys` are in the order of the inputs. `first_entry` is the plan file's next one."""
        self._spec, self._surveys, self._first_entry = spec, surveys, first_entry
        self._advance, self._steady = advance, steady
        self.counts: dict[Step, int] = {}
        self.unshuffled: dict[Step, Unshuffled] = {}
        self.ranges: list[list[KeyRange]] = []  # for each task that reads ordered inputs

    def add(self, step: Step, own: StepSize) -> None:
        has_tables, steady = step.records is Records.TABLES, self._steady
        largest = TableMemory(own.memory).partition if has_tables else MAX_PARTITION
        choose = partial(steady.partitions, step) if steady else default_reducers
        asked = step.reducers or self._spec.reducers
        self.counts[step] = asked or choose(self.size_of([Source(step)]), own.capacity, largest)
        if self._may_skip_the_shuffle(step):
            self._add_ranges(step, bool(asked), TableMemory(own.memory))

    def size_of(self, sources: Iterable[Source]) -> int:
        """The size of the inputs that lead to the sources, directly or not."""
        origins = {source.origin for source in sources}
        for step in [each for each in origins if isinstance(each, Step)]:
            origins |= {s.origin for each in (step, *step.ancestors()) for s in each.sources}
        return sum(survey.size for input, survey in self._surveys.items() if input in origins)

    def _may_skip_the_shuffle(self, step: Step) -> bool:
        """Two tasks may read one row group, so none can count its records or skip its file."""
        spec = self._spec
        counts_records = spec.limit or any(
            map(allows_any, (spec.max_bad_records, spec.max_bad_files))
        )
        return bool(
            step.by and step.by[0] and not (any(step.mappers) or step.rounds or counts_records)
        )

    def _add_ranges(self, step: Step, is_fixed: bool, memory: TableMemory) -> None:
        from kreduce.plan.ordered_inputs import find_ordered_inputs  # which loads pyarrow

        sizes, steady = [self.size_of([source]) for source in step.sources], self._steady
        if not (ordered := find_ordered_inputs(step, self._surveys, sizes, self._advance)):
            return
        choose = partial(ordered.choose_bounds, self.counts[step], is_fixed)
        if not (chosen := steady.bounds(step, choose) if steady else choose(None)):
            return
        tasks = list(ordered.tasks(chosen.bounds, memory.call))
        count = self.counts[step] = self.counts[step] if is_fixed else len(tasks)
        inputs: list[object] = list(self._surveys)
        readings = [Reading(at, inputs.index(step.sources[at].origin)) for at in ordered.sources]
        reading = OrderedReading(readings, self._first_entry + len(self.ranges), ordered.unit)
        if steady:
            reading.digests = list(map(steady.digest_of, ordered.describe(chosen.bounds)))
            reading.digests += [b""] * (count - len(tasks))
        self.ranges += tasks + [[]] * (count - len(tasks))
        is_mixed = len(readings) < len(step.sources)
        bounds = ordered.encoded(chosen.bounds) if is_mixed else None
        self.unshuffled[step] = Unshuffled(reading, bounds)
