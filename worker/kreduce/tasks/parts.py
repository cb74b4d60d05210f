"""The sink for pairs that go to an output. Its parts wait in the staging folder for the commit.

For a plain output a task writes one part, even an empty one. For a partitioned output it writes
any number, as it does with `max_size`, and for a tag the commit drops the empty ones. For all but
the plain output, a file lists its parts.
"""

import pickle
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any, BinaryIO

import msgspec

from kreduce.arrow.pair_rows import PairRows
from kreduce.core import CallSink, Groups, Sink
from kreduce.formats import format_named
from kreduce.formats.interface import Part, PartOptions, Write
from kreduce.model.activity import Activity
from kreduce.output.partitioning import Partitioner, without_columns
from kreduce.output.parts import RollingPart, write_part
from kreduce.output.staged_parts import LIST_SUFFIX, ListedPart, listed_file
from kreduce.program.job_errors import JobCode
from kreduce.program.model import Output, Records
from kreduce.shuffle.file import find_segment
from kreduce.shuffle.merging import merged
from kreduce.shuffle.sorting import Sorter, SpillingGrouper
from kreduce.storage import storage_at
from kreduce.storage.errors import storage_error, storage_errors
from kreduce.tasks.context import TaskContext

ACTIVITY = Activity.WRITING

# Chooses a part's pair_sink or its table_sink.
PartSink = Callable[[Part], Callable[[Callable[[Write], Write]], Sink]]


class OutputWriter:
    """Writes one task's parts of an output. Their names in the staging folder begin with `path`."""

    def __init__(self, context: TaskContext, index: int, path: str, sink_of: PartSink) -> None:
        self._context = context
        self._path = path
        self._sink_of = sink_of
        self._output = output = context.plan.header.outputs[index]
        written = context.program.outputs[index]
        self._described = written.described
        self._format = format_named(output.format)
        self._listed: list[ListedPart] = []
        self._has_pairs = False
        self._options = PartOptions(
            output.compression,
            context.settings.spec.output.separator,
            without_columns(written.schema, output.partition_by),
            context.workspace,
            PairRows(f"the output {output.name}".strip(), context.report.counters),
            output.max_size,
            partial(_call_writer, written, context.pulse.advance) if written.writer else None,
            context.pulse.advance,
        )

    @contextmanager
    def sink(self, memory: Callable[[], int]) -> Iterator[Sink]:
        output, path = self._output, self._path
        with storage_errors(self._context.plan.staging.output):
            with self._by_folder(memory) if output.partition_by else self._part("") as sink:
                yield sink
            if output.lists_parts:
                storage_at(path).write(path + LIST_SUFFIX, msgspec.json.encode(self._listed))
                self._context.report.staged_files.append(path + LIST_SUFFIX)

    @contextmanager
    def _part(self, folder: str) -> Iterator[Sink]:
        first = len(self._listed)
        with ExitStack() as stack:
            rolling = None
            if self._output.rolls_over:
                rolling = RollingPart(partial(self._file, folder), self._output.max_size, stack)
            part = rolling or stack.enter_context(self._file(folder))
            yield (sink := self._sink_of(part)(self._guarded))
            sink.flush()
            if rolling:
                rolling.finish()
        if not (rolling.has_rows if rolling else folder or self._has_pairs):
            self._listed[first] = ListedPart(folder, has_pairs=False)

    def _file(self, folder: str) -> AbstractContextManager[Part]:
        number = len(self._listed)
        path = listed_file(self._path, number) if self._output.lists_parts else self._path
        self._context.report.staged_files.append(path)
        self._listed.append(ListedPart(folder, has_pairs=True))
        return write_part(path, self._format, self._options)

    def _guarded(self, write: Write) -> Write:
        progress = self._context.pulse.progress

        def guarded(prepared: Any) -> None:
            self._has_pairs = True
            try:  # far cheaper than `with storage_errors`, for each pair
                write(prepared)
            except OSError as error:
                raise storage_error(error, self._context.plan.staging.output) from error
            progress[0] += 1

        return guarded

    @contextmanager
    def _by_folder(self, memory: Callable[[], int]) -> Iterator[Sink]:
        """Sorts the rows by folder on the local disk, so that only one part is open at a time."""
        spills, described = self._context.spills, self._described
        partitioner = Partitioner(self._output.partition_by, self._format, described)
        sorter = Sorter(1, spills, lambda grouper: grouper.sort(1), lambda run, to: to.copy(run))
        grouper = SpillingGrouper(memory, sorter.spill).sink

        def prepare(key: Any, value: Any) -> list[tuple[str, bytes]]:
            return [
                (folder, pickle.dumps(pair, 5)) for folder, pair in partitioner.split(key, value)
            ]

        yield (sink := CallSink(prepare, grouper.extend))
        sink.flush()
        with spills.writer() as file:
            sorter.finish(grouper, file, memory)
        with merged([find_segment(file.path)] if file.exists else [], memory(), spills) as cursor:
            for folder, pairs in Groups(cursor):
                with self._part(folder) as part, JobCode(described, partial(str, folder), cursor):
                    part.extend(map(pickle.loads, pairs))
                self._context.pulse.advance()
        types = {column: sorted(names) for column, names in partitioner.types.items()}
        self._listed[:1] = [first._replace(types=types) for first in self._listed[:1]]


def _call_writer(
    output: Output, advance: Callable[[], None], file: BinaryIO, pairs: Iterator[Any]
) -> None:
    def records() -> Iterator[Any]:
        for pair in pairs:
            advance()
            yield _as_table(pair[1]) if output.source.records is Records.TABLES else pair

    assert output.writer
    with JobCode(f"the writer of {output.described}", str):
        output.writer(file, records())


def _as_table(batch: Any) -> Any:
    import pyarrow as pa

    from kreduce.program.table_results import for_job_code

    return for_job_code([pa.table(batch)])[0]
