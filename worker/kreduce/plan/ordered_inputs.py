"""Decides which Parquet inputs of a TableStep need no shuffle, and what each reduce task reads.

Any bounds give the right result, since a task reads every row group that reaches into its range.
So the statistics must be true, and all else here only keeps the tasks even and the reading small.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa

from kreduce.arrow.carried import categories_of
from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.tables import Columns, common_columns, no_rows
from kreduce.formats.source import Piece
from kreduce.inputs.row_groups import PER_SECOND, RowGroup, is_ranged_type, row_groups
from kreduce.inputs.survey import Survey
from kreduce.model.spec import MAX_REDUCERS
from kreduce.plan.file import KeptBounds, KeyRange, Stretch, store_piece
from kreduce.plan.key_ranges import Extent, KeySizes, overlap, ranges_of, size_read
from kreduce.program.model import Input, Step
from kreduce.shuffle.table_keys import as_keyed, encode_numbers, keys_of, with_common_keys

_MOST_OVERLAP = 1.5
_FIRST_FILES = 16  # which show that an input is in no order, before all footers are read
_UNEVEN = 4  # times an even share, which the largest task may get
_SMALL = 4 << 20  # bytes that cost too little to decide anything
_LEAST_ROW = 16  # bytes
_Groups = list[list[tuple[RowGroup, Extent]]]  # for each source


class _Source:
    """An input whose first key column is of a type that statistics can bound."""

    def __init__(self, survey: Survey, dtype: Any, key: str, advance: Callable[[], None]) -> None:
        self.survey, self.dtype, self.key = survey, dtype, dtype[key]
        self.unit = ""
        self._advance = advance

    @cached_property
    def is_ordered(self) -> bool:
        if len(files := self.survey.files) > _FIRST_FILES:
            first = self._groups_of(files[:_FIRST_FILES])
            if first is None or overlap(Extent(*group[1:]) for group in first) > _MOST_OVERLAP:
                return False
        return bool(self.groups) and overlap(self.extents) <= _MOST_OVERLAP

    @cached_property
    def groups(self) -> list[RowGroup]:
        return self._groups_of(self.survey.files) or []

    @cached_property
    def extents(self) -> list[Extent]:
        row_size = max(_LEAST_ROW, self.survey.size / max(1, sum(g.rows for g in self.groups)))
        return [Extent(g.least, g.greatest, int(g.rows * row_size)) for g in self.groups]

    def _groups_of(self, files: list[Piece]) -> list[RowGroup] | None:
        return row_groups(self.survey.reader, files, self.key, self.unit, self._advance)


class OrderedInputs(NamedTuple):
    """The sources of a step that are read by ranges of keys, by their position."""

    step: Step
    sources: dict[int, _Source]
    unit: str
    sizes: KeySizes
    unplaced: int  # the size of the shuffled sources of whose keys nothing is known

    @property
    def extents(self) -> list[Extent]:
        return [extent for source in self.sources.values() for extent in source.extents]

    def choose_bounds(
        self, count: int, is_fixed: bool, kept: KeptBounds | None
    ) -> KeptBounds | None:
        """For `count` tasks, or about so many unless that `is_fixed`. None: a shuffle is better."""
        sizes = self.sizes
        total = sizes.between(sizes.first, sizes.end)
        if kept and kept.count == count:
            bounds = kept.bounds if kept.total == total else self._grown(kept, total, is_fixed)
            if bounds is not None and self._pays(bounds, count, total):
                return KeptBounds(bounds, count, total, kept.share)
        bounds = sizes.cut(sizes.first, sizes.end, count, anywhere=is_fixed)
        chosen = KeptBounds(bounds, count, total, max(total // count, _SMALL // 4))
        return chosen if self._pays(bounds, count, total) else None

    def encoded(self, bounds: list[int]) -> list[bytes]:
        return encode_numbers(bounds, self.unit)

    def tasks(self, bounds: list[int], call: int) -> Iterator[list[KeyRange]]:
        """For each task: ranges that fit into `call` bytes, as far as the row groups allow."""
        is_mixed = len(self.sources) < len(self.step.sources)
        for (low, high), own in self._by_task(bounds):
            inner = [] if is_mixed else self._cut_to(call, low, high, anywhere=False)
            extents = [extent for groups in own for _, extent in groups]
            if size_read(extents, inner) > 2 * size_read(extents, []):
                inner = []
            parts = zip(pairwise([low, *inner, high]), _dealt(own, inner), strict=True)
            yield [self._key_range(*part, groups, call) for part, groups in parts]

    def describe(self, bounds: list[int]) -> Iterator[list[tuple[Survey, Piece, object]]]:
        """For each task: all that decides its rows. A bound counts only where it cuts a group."""
        for (low, high), own in self._by_task(bounds):
            yield [
                (
                    source.survey,
                    g.piece,
                    (at, self.unit, max(low, g.least), min(high - 1, g.greatest)),
                )
                for (at, source), groups in zip(self.sources.items(), own, strict=True)
                for g, _ in groups
            ]

    def _by_task(self, bounds: list[int]) -> Iterator[tuple[tuple[int, int], _Groups]]:
        whole = [list(zip(s.groups, s.extents, strict=True)) for s in self.sources.values()]
        ends = pairwise([self.sizes.first, *bounds, self.sizes.end])
        return zip(ends, _dealt(whole, bounds), strict=True)

    def _grown(self, kept: KeptBounds, total: int, is_fixed: bool) -> list[int] | None:
        """The last run's bounds stay, so that a cache finds the ranges that no new file is in."""
        sizes = self.sizes
        bounds = [bound for bound in kept.bounds if sizes.first < bound < sizes.end]
        if is_fixed:
            return bounds if sizes.largest(bounds) <= 2 * max(total // kept.count, _SMALL) else None
        for low, high in list(pairwise([sizes.first, *bounds, sizes.end])):
            if (size := sizes.between(low, high)) > 2 * kept.share:
                bounds += sizes.cut(low, high, size // kept.share)
        return sorted(bounds) if len(bounds) < MAX_REDUCERS else None

    def _pays(self, bounds: list[int], count: int, total: int) -> bool:
        share, extents = (total + self.unplaced) / count, self.extents
        if self.step.divisible is not None and count > 1:  # only a shuffle spreads a heavy key
            keys = {each.least for each in extents if each.least == each.greatest}
            if any(self.sizes.between(key, key + 1) > share / 2 for key in keys):
                return False
        is_even = self.sizes.largest(bounds) + self.unplaced <= max(_UNEVEN * share, _SMALL)
        return is_even and size_read(extents, bounds) <= 2 * (size_read(extents, []) + _SMALL)

    def _cut_to(self, call: int, low: int, high: int, anywhere: bool) -> list[int]:
        size = self.sizes.between(low, high)
        count = 1 if size <= call else math.ceil(size / (0.75 * call))
        return self.sizes.cut(low, high, count, anywhere)

    def _key_range(self, low: int, high: int, own: _Groups, call: int) -> KeyRange:
        stretches = [_stretches([group for group, _ in each], low, high) for each in own]
        cuts = self.encoded(self._cut_to(call, low, high, anywhere=True))
        return KeyRange(low, high - 1, stretches, cuts)


def find_ordered_inputs(
    step: Step, surveys: Mapping[Input, Survey], sizes: list[int], advance: Callable[[], None]
) -> OrderedInputs | None:
    """`sizes` has a guess for each of the step's sources."""
    assert step.by
    candidates = {
        at: source
        for at, (origin, _) in enumerate(step.sources)
        if isinstance(origin, Input)
        and (source := _source(origin, surveys[origin], step.by[at], advance))
    }
    if not _have_common_columns(step, candidates):
        return None
    units = (getattr(source.key.type, "unit", "") for source in candidates.values())
    unit = max(units, key=lambda each: PER_SECOND.get(each, 0), default="")
    for source in candidates.values():
        source.unit = unit
    ordered = {at: source for at, source in candidates.items() if source.is_ordered}
    if not any(len(source.groups) > 1 for source in ordered.values()):  # nothing shows an order
        return None
    shuffled = [at for at in range(len(sizes)) if at not in ordered]
    if shuffled and not (_may_mix(step) and 2 * sum(sizes[at] for at in shuffled) <= sum(sizes)):
        return None
    placed = {at: source for at, source in candidates.items() if source.groups}
    key_sizes = KeySizes(extent for source in placed.values() for extent in source.extents)
    unplaced = sum(size for at, size in enumerate(sizes) if at not in placed)
    return OrderedInputs(step, ordered, unit, key_sizes, unplaced)


def _may_mix(step: Step) -> bool:
    """Whether some sources may be shuffled into the ranges of the others.

    Only a shuffle of all spreads a heavy key. And only that knows which columns are null
    throughout, whose types need not match those of the other sources.
    """
    return bool(step.by and len(step.by[0]) == 1 and step.reducer and step.divisible is None)


def _source(
    input: Input, survey: Survey, by: list[str], advance: Callable[[], None]
) -> _Source | None:
    if not survey.tables or survey.tables.is_partial:
        return None
    with suppress(MisfitError):  # the shuffle will report it
        planned = pa.ipc.read_schema(pa.py_buffer(survey.tables.schema))
        columns = (input.options and input.options.columns) or planned.names  # not those of `where`
        rows = as_keyed(no_rows(pa.struct(planned)).select(columns), by)
        keys_of(rows, by)
        # The plan has seen only the first categories of each file.
        has_categories = any(categories_of(each) is not None for each in rows.schema.types)
        if set(by) <= set(rows.schema.names) and is_ranged_type(rows[by[0]].type):
            return (
                None if has_categories else _Source(survey, pa.struct(rows.schema), by[0], advance)
            )
    return None


def _have_common_columns(step: Step, sources: dict[int, _Source]) -> bool:
    assert step.by
    columns = [Columns(source.dtype) for source in sources.values()]
    try:
        with_common_keys(columns, [step.by[at] for at in sources])
        if not step.reducer:
            common_columns(columns)
    except MisfitError:
        return False
    return True


def _dealt(groups: _Groups, bounds: list[int]) -> list[_Groups]:
    """For each range: the row groups that reach into it."""
    dealt: list[_Groups] = [[[] for _ in groups] for _ in range(len(bounds) + 1)]
    for at, own in enumerate(groups):
        for group, extent in own:
            for index in ranges_of(extent, bounds):
                dealt[index][at].append((group, extent))
    return dealt


def _stretches(groups: list[RowGroup], low: int, high: int) -> list[Stretch]:
    """Neighbours in a file are read in one go, if no other range has any of their rows."""
    runs: list[RowGroup] = []
    for group in groups:
        if runs and (last := runs[-1]).piece.end == group.piece.start > 0:
            least, greatest = min(last.least, group.least), max(last.greatest, group.greatest)
            if last.piece.name == group.piece.name and low <= least and greatest < high:
                piece = last.piece._replace(end=group.piece.end)
                runs[-1] = RowGroup(piece, least, greatest, last.rows + group.rows)
                continue
        runs.append(group)
    return [Stretch(store_piece(run.piece), run.least, run.greatest) for run in runs]
