"""Pairs and tables are two kinds of record, with one set of tasks. All that differs is here."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from kreduce.model.work import Reduce
from kreduce.program.model import Records, Step
from kreduce.shuffle.file import FileWriter, Segment
from kreduce.shuffle.merging import Band
from kreduce.tasks import pairs
from kreduce.tasks.context import TaskContext
from kreduce.tasks.edges import Edges
from kreduce.tasks.streams import Stream


class RecordKind(Protocol):
    """The packages `pairs` and `tables` each have these functions. A sink is of the same kind."""

    # For a step of this kind

    def open_outlets(self, context: TaskContext) -> AbstractContextManager[Any]:
        """The sink for all that a task gives."""

    def key_sink(self, context: TaskContext, source: int, add: Callable[[bytes], None]) -> Any:
        """A sink that passes on only the encoded keys, for a sample."""

    def map_stream(
        self, context: TaskContext, source: int | None, stream: Stream, sink: Any
    ) -> None:
        """Applies the mapper of one of the step's sources, or none."""

    def reduce(self, context: TaskContext, work: Reduce) -> None: ...

    # For the files that such a step has written

    def read_files(
        self, context: TaskContext, edges: Edges, files: list[tuple[str, str]]
    ) -> Stream:
        """Files with one partition, each given with the task that made it."""

    def sample_files(self, context: TaskContext, edges: Edges, places: Iterable[Segment]) -> Stream:
        """The first records of each segment."""

    def merge_files(
        self, context: TaskContext, paths: list[str], band: Band, file: FileWriter
    ) -> None:
        """Writes one file of some partitions, from their segments in each of the files."""

    def side_data(self, context: TaskContext, origin: Step, stream: Stream, described: str) -> Any:
        """What `kreduce.side` holds of a stream that `read_files` gave."""

    def digest_of_columns(self, paths: list[str]) -> bytes:
        """For the cache: what a reader of one of these files learns from all of them."""


def kind_of(records: Records) -> RecordKind:
    if records is Records.PAIRS:
        return pairs
    from kreduce.tasks import tables  # which loads pyarrow

    return tables
