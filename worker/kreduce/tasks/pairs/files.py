"""Reads the files of pairs that earlier stages wrote."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from kreduce.core import Merge, Pairs
from kreduce.program.job_errors import JobCode
from kreduce.program.model import Step, invalid_job
from kreduce.shuffle.file import (
    MIN_CHUNK,
    FileWriter,
    Segment,
    read_alone,
    read_blocks,
)
from kreduce.shuffle.merging import Band, merge_into
from kreduce.tasks.context import TaskContext
from kreduce.tasks.edges import Edges
from kreduce.tasks.input_reading import InputReader
from kreduce.tasks.memory import while_they_fit
from kreduce.tasks.segments import find_whole_files
from kreduce.tasks.streams import StoredPairs, Stream


def read_files(context: TaskContext, edges: Edges, files: list[tuple[str, str]]) -> Stream:
    def blocks(maker: str, segment: Segment) -> Iterator[bytes]:
        context.pulse.place = f"the pairs of {maker}"
        yield from read_alone(segment, context.pulse.advance)

    segments = find_whole_files(context, edges, files)
    return StoredPairs((maker, blocks(maker, segment)) for maker, segment in segments)


def sample_files(context: TaskContext, edges: Edges, places: Iterable[Segment]) -> Stream:
    blocks = (block for rest in places for block in islice(read_blocks(rest, 2 * MIN_CHUNK), 1))
    return StoredPairs([("a sample", blocks)])


def merge_files(context: TaskContext, paths: list[str], band: Band, file: FileWriter) -> None:
    merge_into(file, band, context.memory(), context.spills)


def side_data(context: TaskContext, origin: Step, stream: Stream, described: str) -> Any:
    assert isinstance(stream, StoredPairs)
    blocks = chain.from_iterable(blocks for _, blocks in stream.files)
    cursor = Merge([while_they_fit(context.memory(), described, blocks)])
    with JobCode(described, str, cursor):
        if (input := origin.side_input) is None:
            return _as_dict(Pairs(cursor), described)
        values = [value for _, value in Pairs(cursor)]
    reader = InputReader(context, context.program.inputs.index(input)).reader
    if not reader.tables:
        return values
    from kreduce.tasks.tables.files import as_table

    return as_table(values, described, None if any(map(len, values)) else reader.tables.dtype)


def digest_of_columns(paths: list[str]) -> bytes:
    return b""


def _as_dict(pairs: Iterable[tuple[Any, Any]], described: str) -> dict[Any, Any]:
    data: dict[Any, Any] = {}
    for key, value in pairs:
        try:
            is_repeated = key in data
        except TypeError:
            problem = f"is a dict, which cannot have the key {key!r:.80}: yield a str or a tuple"
            raise invalid_job(f"{described} {problem}") from None
        if is_repeated:
            raise invalid_job(
                f"{described} is a dict, and has the key {key!r:.80} twice: give the step that"
                " makes it a reducer, which yields each key once"
            )
        data[key] = value
    return data
