"""The tables that earlier stages wrote, all with the same columns."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from itertools import count, islice
from typing import Any

import pyarrow as pa

from kreduce.arrow.carried import unpack
from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.tables import Columns, as_type, common_columns, table_of
from kreduce.formats.source import Batch
from kreduce.model.activity import Activity
from kreduce.model.place import row_places
from kreduce.model.work import MergeSegments
from kreduce.program.model import Step, invalid_job
from kreduce.shuffle.file import (
    FileWriter,
    Segment,
    UnreadableError,
    read_blocks,
)
from kreduce.shuffle.merging import Band
from kreduce.shuffle.table_file import TableWriter, read_batches, read_columns
from kreduce.tasks.context import TaskContext
from kreduce.tasks.edges import Edges
from kreduce.tasks.memory import while_they_fit
from kreduce.tasks.sampling import SAMPLED_ROWS
from kreduce.tasks.segments import check_all, find_whole_files, look_into
from kreduce.tasks.streams import Stream, Tables

ACTIVITY = Activity.SHUFFLE
_AHEAD = 8  # files whose reading has begun, in remote storage, if they are small
_KEPT_STAGES = 8

# All tasks of a stage read the same files, so a process looks into each only once.
_known: dict[tuple[str, ...], tuple[dict[str, tuple[Columns, ...]], Columns]] = {}


class TableFiles:
    def __init__(
        self, context: TaskContext, edges: Edges, partitions: int = 1, partition: int = 0
    ) -> None:
        self._context = context
        self._edges = edges
        self._announced = Counter[str]()  # how many batches of each file the pulse has been told
        pieces = edges.pieces(partition, partitions)
        if (paths := tuple(pieces)) not in _known:
            found = look_into(context, edges, list(paths), lambda p: read_columns(p, pieces[p][1]))
            with explained(context):
                common = common_columns(each for own in found for each in own)
            if len(_known) == _KEPT_STAGES:
                del _known[next(iter(_known))]
            _known[paths] = dict(zip(paths, found, strict=True)), common
        self._own, self.columns = _known[paths]

    def types_of(self, name: str) -> set[Any]:
        """Those that the column has in any of the files, where it has values."""
        tables = (each for own in self._own.values() for each in own if name not in each.all_null)
        return {each.dtype[name].type for each in tables if name in each.dtype.names}

    def read(self, segments: list[Segment], dtype: Any = None) -> Iterator[Any]:
        dtype = self.columns.dtype if dtype is None else dtype
        with self._edges.blaming_makers(), explained(self._context):
            try:
                yield from (as_type(batch, dtype) for batch in self._read_ahead(segments))
            except UnreadableError:
                check_all(self._context, self._edges, segments)
                raise

    def _read_ahead(self, segments: list[Segment]) -> Iterator[Any]:
        begun: deque[tuple[int, Iterator[Any]]] = deque()
        room, advance = self._context.table_memory.batch, self._context.pulse.advance
        for segment in segments:
            note = partial(self._announce, segment.path, count(1))
            batches = read_batches(segment, self._own[segment.path], advance, note)
            begun.append((segment.size, batches))
            while len(begun) > _AHEAD or sum(size for size, _ in begun) > room:
                yield from begun.popleft()[1]
        while begun:
            yield from begun.popleft()[1]

    def _announce(self, path: str, numbers: Iterator[int], size: int, rows: int) -> None:
        """A reduce task may read a segment several times, and its reducer gets each row once."""
        pulse = self._context.pulse
        if next(numbers) > self._announced[path]:
            self._announced[path] += 1
            pulse.passed[0] += size
            pulse.expect(rows)


def read_files(context: TaskContext, edges: Edges, files: list[tuple[str, str]]) -> Stream:
    tables = TableFiles(context, edges)

    def batches() -> Iterator[Batch]:
        for maker, segment in find_whole_files(context, edges, files):
            context.pulse.place = f"the rows of {maker}"
            before = 0
            for batch in tables.read([segment]):
                yield Batch(maker, [batch], row_places(maker, before))
                before += len(batch)

    return Tables(batches(), tables.columns.dtype)


def sample_files(context: TaskContext, edges: Edges, places: Iterable[Segment]) -> Stream:
    tables = TableFiles(context, edges)
    heads = ((rest.path, batch) for rest in places for batch in islice(tables.read([rest]), 1))
    return Tables(Batch(path, [b[:SAMPLED_ROWS]], lambda _: "a sample") for path, b in heads)


def merge_files(context: TaskContext, paths: list[str], band: Band, file: FileWriter) -> None:
    assert isinstance(context.work, MergeSegments)
    edges, count = context.edges(context.work.feeds), context.work.partitions
    writer = TableWriter(file)
    columns = look_into(context, edges, paths, lambda path: read_columns(path, count))
    numbers = [list(map(writer.note_columns, own)) for own in columns]
    for file.partition, pieces in enumerate(band):
        for segment, own in zip(pieces, numbers, strict=True):
            for block in read_blocks(segment):
                writer.copy(block, own)
    writer.finish()


def side_data(context: TaskContext, origin: Step, stream: Stream, described: str) -> Any:
    assert isinstance(stream, Tables)
    batches = while_they_fit(context.memory(), described, stream.batches)
    return as_table([batch.values[0] for batch in batches], described, stream.columns)


def as_table(batches: list[Any], described: str, dtype: Any) -> Any:
    """One pyarrow.Table of side data, from batches whose columns may differ."""
    try:
        return unpack(table_of(batches, dtype), for_job_code=True)
    except MisfitError as error:
        problem = f"makes no table ({error}): give the Input a `schema`"
        raise invalid_job(f"{described} {problem}") from None


def digest_of_columns(paths: list[str]) -> bytes:
    """A task that maps one file of tables gets the columns of all the stage's files."""
    facts = [
        (number, pa.schema(c.dtype).serialize().to_pybytes(), sorted(c.all_null), c.has_rows)
        for number, path in enumerate(paths)
        for c in read_columns(path, 1)
    ]
    return sha256(repr(facts).encode()).digest()[:16]


@contextmanager
def explained(context: TaskContext) -> Iterator[None]:
    try:
        yield
    except MisfitError as error:
        raise invalid_job(
            f"the tables that {context.step.described or 'the step'} reads do not agree ({error}):"
            " cast that column to one type where it is made",
        ) from None
