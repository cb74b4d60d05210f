"""What a reduce task of a TableStep reads: shuffled files, and ranges of ordered inputs."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from kreduce.arrow.carried import categories_of
from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.tables import common_columns
from kreduce.model.activity import Activity
from kreduce.model.work import Reduce
from kreduce.plan.file import KeyRange
from kreduce.program.model import invalid_job
from kreduce.shuffle.file import narrowed
from kreduce.shuffle.slices import Slice, deal, within
from kreduce.shuffle.table_groups import Rows
from kreduce.shuffle.table_keys import with_common_keys
from kreduce.tasks.context import TaskContext
from kreduce.tasks.segments import find_segments, partition_sizes, take_as_input
from kreduce.tasks.tables.combining import combined
from kreduce.tasks.tables.files import TableFiles, explained
from kreduce.tasks.tables.ordered_rows import OrderedRows

ACTIVITY = Activity.SHUFFLE
_Read = Callable[[], Iterator[Any]]

# All tasks of a stage find the same slices, so a process works them out once. By the files' paths.
_slices: dict[tuple[str, ...], list[list[Slice]]] = {}


class Share(NamedTuple):
    """All rows of some keys, except that a divisible source may give only part of its own."""

    sources: list[Rows]  # for each argument of the reducer
    cuts: Sequence[bytes] = ()  # keys at which to split them, if they are known to be too many


class ReducerInput:
    def __init__(self, context: TaskContext, work: Reduce) -> None:
        step = context.step
        assert step.by is not None
        self._context, self._work, self._step, self._by = context, work, step, step.by
        self._index = context.task.id.index
        self._ordered = {
            reading.source: OrderedRows(context, reading, work.ordered.unit)
            for reading in (work.ordered.readings if work.ordered else ())
            if work.ordered
        }
        self._edges = {
            at: context.edges(feeds)
            for at, feeds in enumerate(work.sources)
            if at not in self._ordered
        }
        self._files = {at: self._files_of(at, self._index) for at in self._edges}
        self.dtypes = self._common_dtypes()  # for each argument of the reducer
        if step.total_order:
            self._check_one_order()

    @property
    def must_tell_columns(self) -> bool:
        """Whether the task calls the reducer even with no rows, since perhaps no task has any."""
        if any(files.columns.has_rows for files in self._files.values()):
            return False
        if not self._ordered:
            return self._index == 0
        return self._context.emits_empty_schema and any(
            r.may_drop_rows for r in self._ordered.values()
        )

    def shares(self) -> list[Share]:
        if self._work.ordered:
            return self._of_ranges(self._context.plan.key_ranges(self._work.ordered, self._index))
        # Rows that went to another task would break the order of the parts.
        if self._step.divisible is None or self._step.total_order or self._work.partitions == 1:
            return [self._share({at: self._read(at, self._index) for at in self._edges})]
        return [
            self._share({at: self._read(at, part.partition, part) for at in self._edges})
            for part in self._own_slices(self._step.divisible)
        ]

    def _of_ranges(self, ranges: list[KeyRange]) -> list[Share]:
        """Beside a shuffled source a task has one range, unless it has no keys at all."""
        shuffled, shares = {at: self._read(at, self._index) for at in self._edges}, []
        for keys in ranges:
            reads = dict(shuffled)
            for (at, rows), own in zip(self._ordered.items(), keys.stretches, strict=True):
                reads[at] = partial(rows.read, keys, own, self._dtype_of(at))
                self._context.pulse.expect_bytes(sum(s.piece.end - s.piece.start for s in own))
            shares.append(self._share(reads)._replace(cuts=keys.cuts))
        return shares

    def _share(self, reads: dict[int, _Read]) -> Share:
        step, each = self._step, [reads[at] for at in sorted(reads)]
        if not step.reducer:  # with nothing to keep them apart, the sources are one
            each = [partial(_one_after_another, each)]
        combine = partial(combined, self._context) if step.combiner else None
        return Share(
            [
                Rows(
                    read,
                    self.dtypes[at],
                    self._by[at],
                    is_divisible=at == step.divisible,
                    combine=combine if at in self._ordered else None,
                )
                for at, read in enumerate(each)
            ]
        )

    def _read(self, at: int, partition: int, part: Slice | None = None) -> _Read:
        context, edges = self._context, self._edges[at]
        segments = find_segments(context, edges, self._work.partitions, partition)
        if part and at == self._step.divisible:
            with edges.blaming_makers():
                found = within(segments, part.start, part.end)
                segments = [narrowed(*each, context.pulse.advance) for each in found]
        take_as_input(context, segments)
        files = self._files[at] if partition == self._index else self._files_of(at, partition)
        return partial(files.read, segments, self._dtype_of(at))

    def _own_slices(self, divisible: int) -> list[Slice]:
        paths = tuple(path for edges in self._edges.values() for path in (*edges.paths(), ""))
        count = self._work.partitions
        if (key := (*paths, f"{divisible} of {count}")) not in _slices:
            sizes = [partition_sizes(self._context, e, count) for e in self._edges.values()]
            own = sizes.pop(divisible)
            _slices.clear()
            _slices[key] = deal(own, list(map(sum, zip([0] * count, *sizes, strict=True))))
        return _slices[key][self._index]

    def _files_of(self, at: int, partition: int) -> TableFiles:
        return TableFiles(self._context, self._edges[at], self._work.partitions, partition)

    def _dtype_of(self, at: int) -> Any:
        return self.dtypes[at if self._step.reducer else 0]

    def _common_dtypes(self) -> list[Any]:
        columns = [
            (self._files.get(at) or self._ordered[at]).columns for at in range(len(self._by))
        ]
        if not self._step.reducer and len(columns) > 1:
            with explained(self._context):
                columns = [common_columns(columns)]
        try:
            return with_common_keys(columns, self._by[: len(columns)])
        except MisfitError as error:
            way_out = (
                ": such keys never match, so cast them to one type in a mapper or with `schema`"
            )
            problem = f"{error}{way_out}" if error.path else error.problem
            raise invalid_job(f"{self._step.described or 'the step'}: {problem}") from None

    def _check_one_order(self) -> None:
        """The map tasks have sorted each category by its position in their own tables."""
        for names in zip(*self._by, strict=True):
            dtypes = {t for at, files in self._files.items() for t in files.types_of(names[at])}
            has_categories = any(categories_of(dtype) is not None for dtype in dtypes)
            if has_categories and self._step.engine == "duckdb" and self._step.reducer:
                raise invalid_job(
                    f"{self._step.described or 'the step'}: DuckDB would make text of the"
                    f" categories of {names[0]!r}, and so lose their order: leave `engine` out"
                )
            if has_categories and len(dtypes) > 1:
                raise invalid_job(
                    f"{self._step.described or 'the step'}: the column {names[0]!r} has other"
                    " categories in some tables, so it has no one order: give all of them the"
                    " same, or make it text"
                )


def _one_after_another(reads: list[_Read]) -> Iterator[Any]:
    return chain.from_iterable(read() for read in reads)
