"""Reads the files of pairs that earlier stages wrote."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from kreduce.core import BlockSink, Merge, Pairs
from kreduce.model.activity import Activity
from kreduce.model.settings import is_remote
from kreduce.program.job_errors import JobCode
from kreduce.program.model import Step
from kreduce.program.side_values import as_dict, as_table
from kreduce.shuffle.file import (
    MIN_CHUNK,
    FileWriter,
    Segment,
    find_landmarks,
    find_segment,
    read_alone,
    read_blocks,
)
from kreduce.shuffle.merging import merged
from kreduce.tasks.context import TaskContext
from kreduce.tasks.edges import Edges
from kreduce.tasks.input_reading import InputReader
from kreduce.tasks.memory import while_they_fit
from kreduce.tasks.sample_places import count_places
from kreduce.tasks.sampling import spread
from kreduce.tasks.streams import StoredPairs, Stream

ACTIVITY = Activity.SHUFFLE


def read_files(context: TaskContext, edges: Edges, files: list[tuple[str, str]]) -> Stream:
    def blocks(maker: str, path: str) -> Iterator[bytes]:
        context.pulse.place = f"the pairs of {maker}"
        segment = find_segment(path)
        context.report.bytes_read += segment.size
        yield from read_alone(segment, context.pulse.advance)

    return StoredPairs((maker, blocks(maker, path)) for maker, path in files)


def sample_files(context: TaskContext, edges: Edges, partitions: int) -> Stream:
    places = count_places(partitions, is_remote(context.settings.intermediate_root))
    paths = spread(edges.paths(), places)

    def blocks() -> Iterator[bytes]:
        for path in paths:
            for rest in spread(find_landmarks(find_segment(path)), places // len(paths)):
                yield from islice(read_blocks(rest, 2 * MIN_CHUNK), 1)

    return StoredPairs([("a sample", blocks())])


def merge_files(
    context: TaskContext,
    edges: Edges,
    paths: list[str],
    count: int,
    partitions: Iterable[Sequence[Segment]],
    file: FileWriter,
) -> None:
    blocks, memory = BlockSink(file.add), context.memory()
    for file.partition, pieces in enumerate(partitions):
        with merged(list(pieces), memory, context.spills) as cursor:
            blocks.copy(cursor)
        blocks.flush()


def side_data(context: TaskContext, origin: Step, stream: Stream, described: str) -> Any:
    assert isinstance(stream, StoredPairs)
    blocks = chain.from_iterable(blocks for _, blocks in stream.files)
    cursor = Merge([while_they_fit(context.memory(), described, blocks)])
    with JobCode(described, str, cursor):
        if (input := origin.side_input) is None:
            return as_dict(Pairs(cursor), described)
        values = [value for _, value in Pairs(cursor)]
    reader = InputReader(context, context.program.inputs.index(input)).reader
    if not reader.tables:
        return values
    return as_table(values, described, None if any(map(len, values)) else reader.tables.dtype)


def digest_of_columns(paths: list[str]) -> bytes:
    return b""
