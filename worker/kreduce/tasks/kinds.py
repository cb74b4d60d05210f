"""Pairs and tables are two kinds of record, with one set of tasks. All that differs is here."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from kreduce.model.work import Outlet, Reduce
from kreduce.program.model import Records, Step
from kreduce.shuffle.file import FileWriter, Segment
from kreduce.tasks import pairs
from kreduce.tasks.context import TaskContext
from kreduce.tasks.edges import Edges
from kreduce.tasks.streams import Stream


class RecordKind(Protocol):
    """The packages `pairs` and `tables` each have these functions. A sink is of the same kind."""

    # For a step of this kind

    def open_outlets(
        self, context: TaskContext, outlets: Sequence[Outlet], bounds: list[bytes] | None = None
    ) -> AbstractContextManager[Any]:
        """The sink for all that a task gives. `bounds` are the key ranges of a total order."""

    def key_sink(self, context: TaskContext, source: int, add: Callable[[bytes], None]) -> Any:
        """A sink that passes on only the encoded keys, for a sample."""

    def map_stream(
        self, context: TaskContext, source: int | None, stream: Stream, sink: Any
    ) -> None:
        """Applies the mapper of one of the step's sources, or none."""

    def reduce(self, context: TaskContext, work: Reduce) -> None: ...

    def sample_input(
        self, context: TaskContext, index: int, source: int, partitions: int
    ) -> Stream:
        """A little of an input, from places all over it."""

    # For the files that such a step has written

    def read_files(
        self, context: TaskContext, edges: Edges, files: list[tuple[str, str]]
    ) -> Stream:
        """Files with one partition, each given with the task that made it."""

    def sample_files(self, context: TaskContext, edges: Edges, partitions: int) -> Stream: ...

    def merge_files(
        self,
        context: TaskContext,
        edges: Edges,
        paths: list[str],
        count: int,
        partitions: Iterable[Sequence[Segment]],
        file: FileWriter,
    ) -> None:
        """Writes one file of some partitions, from files that have `count` each."""

    def side_data(self, context: TaskContext, origin: Step, stream: Stream, described: str) -> Any:
        """What `kreduce.side` holds of a stream that `read_files` gave."""

    def digest_of_columns(self, paths: list[str]) -> bytes:
        """For the cache: what a reader of one of these files learns from all of them."""


def kind_of(records: Records) -> RecordKind:
    if records is Records.PAIRS:
        return pairs
    from kreduce.tasks import tables  # which loads pyarrow

    return tables
