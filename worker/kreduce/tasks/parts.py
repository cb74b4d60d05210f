"""The sink for pairs that go to an output. Its parts wait in the staging folder for the commit.

For a plain output a task writes one part, even an empty one. For a partitioned output it writes
any number, and for a tag the commit drops the empty ones. For those two a file lists its parts.
"""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import msgspec

from kreduce.arrow.pair_rows import PairRows
from kreduce.core import BlockSink, CallSink, Groups, Sink, Sorted
from kreduce.formats import format_named
from kreduce.formats.interface import Part, PartOptions, Write
from kreduce.model.activity import Activity
from kreduce.model.work import Outlet
from kreduce.output.partitioning import Partitioner, without_columns
from kreduce.output.parts import write_part
from kreduce.output.staged_parts import LIST_SUFFIX, ListedPart, listed_file
from kreduce.program.job_errors import JobCode
from kreduce.shuffle.file import find_segment
from kreduce.shuffle.merging import merged
from kreduce.shuffle.sorting import Sorter, SpillingGrouper
from kreduce.storage import storage_at
from kreduce.storage.errors import storage_error, storage_errors
from kreduce.tasks.context import TaskContext

ACTIVITY = Activity.WRITING

PartSink = Callable[[Part, Callable[[Write], Write]], Sink]  # Part's pair_sink or table_sink


@contextmanager
def output_sink(
    context: TaskContext, outlet: Outlet, path: str, memory: Callable[[], int], sink_of: PartSink
) -> Iterator[Sink]:
    output = context.plan.header.outputs[outlet.target]
    writer = _PartWriter(context, outlet.target, sink_of)
    listed: list[ListedPart] = []
    with storage_errors(context.plan.staging.output):
        if output.partition_by:
            with _by_folder(context, writer, path, memory, listed) as sink:
                yield sink
        else:
            first = listed_file(path, 0) if output.lists_parts else path
            with writer.sink(first) as sink:
                yield sink
            listed.append(ListedPart("", writer.has_pairs))
        if output.lists_parts:
            storage_at(path).write(path + LIST_SUFFIX, msgspec.json.encode(listed))
            context.report.staged_files.append(path + LIST_SUFFIX)


class _PartWriter:
    def __init__(self, context: TaskContext, output: int, sink_of: PartSink) -> None:
        self.output = context.plan.header.outputs[output]
        self.described = context.program.outputs[output].described
        self.has_pairs = False
        self._context = context
        self.format = format_named(self.output.format)
        self._sink_of = sink_of
        self._progress = context.pulse.progress
        self._options = PartOptions(
            self.output.compression,
            context.settings.spec.output.separator,
            without_columns(context.program.outputs[output].schema, self.output.partition_by),
            context.workspace,
            PairRows(f"the output {self.output.name}".strip(), context.report.counters),
        )

    @contextmanager
    def sink(self, path: str) -> Iterator[Sink]:
        self._context.report.staged_files.append(path)
        with write_part(path, self.format, self._options) as part:
            sink = self._sink_of(part, self._guarded)
            yield sink
            sink.flush()

    def _guarded(self, write: Write) -> Write:
        def guarded(prepared: Any) -> None:
            self.has_pairs = True
            try:  # far cheaper than `with storage_errors`, for each pair
                write(prepared)
            except OSError as error:
                raise storage_error(error, self._context.plan.staging.output) from error
            self._progress[0] += 1

        return guarded


@contextmanager
def _by_folder(
    context: TaskContext,
    writer: _PartWriter,
    path: str,
    memory: Callable[[], int],
    listed: list[ListedPart],
) -> Iterator[Sink]:
    """Sorts the rows by folder on the local disk, so that only one part is open at a time."""
    output, spills = writer.output, context.spills
    partitioner = Partitioner(output.partition_by, writer.format, writer.described)
    sorter = Sorter(1, spills, lambda grouper: grouper.sort(1), _copy)
    grouper = SpillingGrouper(memory, sorter.spill).sink

    def prepare(key: Any, value: Any) -> list[tuple[str, bytes]]:
        return [(folder, pickle.dumps(pair, 5)) for folder, pair in partitioner.split(key, value)]

    sink = CallSink(prepare, grouper.extend)
    yield sink
    sink.flush()
    with spills.writer() as file:
        sorter.finish(grouper, file, memory)
    segments = [find_segment(file.path)] if file.exists else []
    with merged(segments, memory(), spills) as cursor:
        for folder, pairs in Groups(cursor):
            with (
                writer.sink(listed_file(path, len(listed))) as part,
                JobCode(writer.described, partial(str, folder), cursor),
            ):
                part.extend(map(pickle.loads, pairs))
            listed.append(ListedPart(folder, True))
            context.pulse.advance()


def _copy(cursor: Sorted, blocks: BlockSink) -> None:
    blocks.copy(cursor)
