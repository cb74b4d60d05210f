"""The tables that earlier stages wrote, all with the same columns."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from itertools import islice
from typing import Any

import pyarrow as pa

from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.tables import Columns, as_type, common_columns
from kreduce.formats.source import Batch
from kreduce.model.activity import Activity
from kreduce.model.place import Place
from kreduce.model.reasons import Reason, TaskError
from kreduce.program.model import Step
from kreduce.program.side_values import as_table
from kreduce.shuffle.errors import UnreadableError
from kreduce.shuffle.file import FileWriter, Segment, find_landmarks, find_segment, read_blocks
from kreduce.shuffle.table_file import TableWriter, read_batches, read_columns
from kreduce.tasks.context import TaskContext
from kreduce.tasks.edges import Edges
from kreduce.tasks.memory import while_they_fit
from kreduce.tasks.sampling import SAMPLED_ROWS, spread, table_places
from kreduce.tasks.segments import check_all, look_into
from kreduce.tasks.streams import Stream, Tables

ACTIVITY = Activity.SHUFFLE
_AHEAD = 8  # files whose reading has begun, in remote storage, if they are small
_KEPT_STAGES = 8

# All tasks of a stage read the same files, so a process looks into each only once.
_known: dict[tuple[str, ...], tuple[dict[str, tuple[Columns, ...]], Columns]] = {}


class TableFiles:
    def __init__(self, context: TaskContext, edges: Edges, partitions: int = 1) -> None:
        self._context = context
        self._edges = edges
        pieces = edges.pieces(context.task.id.index % partitions, partitions)
        if (paths := tuple(pieces)) not in _known:
            found = look_into(context, edges, list(paths), lambda p: read_columns(p, pieces[p][1]))
            with _explained(context):
                common = common_columns(each for own in found for each in own)
            if len(_known) == _KEPT_STAGES:
                del _known[next(iter(_known))]
            _known[paths] = dict(zip(paths, found, strict=True)), common
        self._own, self.columns = _known[paths]

    def read(self, segments: list[Segment], dtype: Any = None) -> Iterator[Any]:
        dtype = self.columns.dtype if dtype is None else dtype
        with self._edges.blaming_makers(), _explained(self._context):
            try:
                yield from (as_type(batch, dtype) for batch in self._read_ahead(segments))
            except UnreadableError:
                check_all(self._context, self._edges, segments)
                raise

    def _read_ahead(self, segments: list[Segment]) -> Iterator[Any]:
        begun: deque[tuple[int, Iterator[Any]]] = deque()
        room, advance = self._context.table_memory.batch, self._context.pulse.advance
        for segment in segments:
            begun.append((segment.size, read_batches(segment, self._own[segment.path], advance)))
            while len(begun) > _AHEAD or sum(size for size, _ in begun) > room:
                yield from begun.popleft()[1]
        while begun:
            yield from begun.popleft()[1]

    def in_order(self, files: Iterable[tuple[str, str]]) -> Iterator[Batch]:
        """The rows of files with one partition, each given with the task that made it."""
        for maker, path in files:
            self._context.pulse.place = f"the rows of {maker}"
            with self._edges.blaming_makers():
                segment, before = find_segment(path, 0, 2), 0
            self._context.report.bytes_read += segment.size
            for batch in self.read([segment]):
                yield Batch(maker, [batch], partial(row_place, maker, before))
                before += len(batch)

    def heads(self, partitions: int) -> Iterator[Batch]:
        """A few rows from each of some places, spread over files with one partition."""
        places = table_places(partitions)
        paths = spread(self._edges.paths(), places)
        for path in paths:
            with self._edges.blaming_makers():
                landmarks = find_landmarks(find_segment(path, 0, 2))
            for rest in spread(landmarks, places // len(paths)):
                for batch in islice(self.read([rest]), 1):
                    yield Batch(path, [batch.slice(0, SAMPLED_ROWS)], lambda _: "a sample")


def read_files(context: TaskContext, edges: Edges, files: list[tuple[str, str]]) -> Stream:
    tables = TableFiles(context, edges)
    return Tables(tables.in_order(files), tables.columns.dtype)


def sample_files(context: TaskContext, edges: Edges, partitions: int) -> Stream:
    return Tables(TableFiles(context, edges).heads(partitions))


def merge_files(
    context: TaskContext,
    edges: Edges,
    paths: list[str],
    count: int,
    partitions: Iterable[Sequence[Segment]],
    file: FileWriter,
) -> None:
    writer = TableWriter(file)
    columns = look_into(context, edges, paths, lambda path: read_columns(path, count))
    numbers = [list(map(writer.note_columns, own)) for own in columns]
    for file.partition, pieces in enumerate(partitions):
        for segment, own in zip(pieces, numbers, strict=True):
            for block in read_blocks(segment):
                writer.copy(block, own)
    writer.finish()


def side_data(context: TaskContext, origin: Step, stream: Stream, described: str) -> Any:
    assert isinstance(stream, Tables)
    batches = while_they_fit(context.memory(), described, stream.batches)
    return as_table([batch.values[0] for batch in batches], described, stream.columns)


def digest_of_columns(paths: list[str]) -> bytes:
    """A task that maps one file of tables gets the columns of all the stage's files."""
    facts = [
        (number, pa.schema(c.dtype).serialize().to_pybytes(), sorted(c.all_null), c.has_rows)
        for number, path in enumerate(paths)
        for c in read_columns(path, 1)
    ]
    return sha256(repr(facts).encode()).digest()[:16]


def row_place(maker: str, before: int, row: int) -> str:
    return Place(maker, "row", before + row + 1)


@contextmanager
def _explained(context: TaskContext) -> Iterator[None]:
    try:
        yield
    except MisfitError as error:
        raise TaskError(
            Reason.INVALID_JOB,
            f"the tables that {context.step.described or 'the step'} reads do not agree ({error}):"
            " cast that column to one type where it is made",
        ) from None
