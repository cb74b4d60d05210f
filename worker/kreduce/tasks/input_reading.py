"""Reads the records of one of the job's inputs, and keeps the task's place and figures current."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING

from kreduce.formats import format_named
from kreduce.formats.by_extension import Batches
from kreduce.formats.source import Batch, Piece, Skip, refuse
from kreduce.inputs.advice import advice_for
from kreduce.inputs.damage import check_files, check_whole
from kreduce.inputs.items import ItemReader
from kreduce.model.activity import Activity
from kreduce.model.table_options import TableOptions, TablePlan
from kreduce.model.warnings import warn
from kreduce.model.work import Destination, Feed, Map, readings_of
from kreduce.program.job_errors import JobCode
from kreduce.program.model import Engine
from kreduce.storage.errors import storage_errors
from kreduce.tasks.bad_records import Skipper
from kreduce.tasks.context import TaskContext
from kreduce.tasks.input_meter import InputMeter
from kreduce.tasks.limit import Limit

if TYPE_CHECKING:
    from kreduce.inputs.scans import FileScan

ACTIVITY = Activity.READING


class InputReader:
    def __init__(
        self,
        context: TaskContext,
        index: int,
        size: int = 0,
        as_tables: bool = False,
        bad_files: Skipper | None = None,
    ) -> None:
        """`size` is that of a batch of tables. `bad_files` hears of those that may be skipped."""
        self.plan = context.plan.header.inputs[index]
        self.reader = context.plan.reader(self.plan, context.process_memory)
        self._context = context
        input = context.program.inputs[index]
        self.is_side = input.is_side
        self._splitter = None if self.plan.format else input.splitter
        self.gives_tables = bool(
            self.plan.tables and (as_tables or input.as_tables)
        )  # and not rows or records
        most, format = context.settings.spec.limit, self.reader.format
        self.limit = Limit(most, Batches("") if self.gives_tables else format) if most else None
        self._meter: InputMeter | None = None
        self._bad_files = bad_files if self.reader.skips_files else None
        if isinstance(self.reader, ItemReader):
            self.reader = replace(self.reader, as_rows=input.as_tables and not input.is_side)
        if self.plan.tables:
            from kreduce.inputs.table_reader import TableReader

            options, size = input.options or TableOptions(), size or context.table_memory.batch
            self.reader = replace(
                self.reader, tables=TableReader(options, _tables(context, index), size)
            )

    def split(self, index: int) -> list[Piece]:
        return self._context.plan.split(self.plan, index)

    def own_pieces(self) -> Iterator[Piece]:
        """The running task's pieces, each to be read before the next is asked for."""
        pieces = self.split(self._context.task.id.index)
        self._context.report.input = _described(pieces)
        self._meter = InputMeter(self._context.pulse, pieces, self.limit)
        return self.up_to_limit(self.reader.reading_ahead(pieces))

    def own_scans(self, engine: Engine) -> "list[FileScan] | None":
        """The running task's rows, for an engine to read by itself. None if it cannot."""
        from kreduce.inputs.scans import scans_of_split

        if self.limit:
            return None
        context, pieces = self._context, self.split(self._context.task.id.index)
        # No progress shows during a query, so under a timeout each must be short.
        size = context.table_memory.batch if context.settings.spec.task_timeout_seconds else 0
        context.pulse.place = described = _described(pieces)
        with storage_errors(), advice_for(context.settings.spec, self.plan.name):
            scans = scans_of_split(engine, self.reader, context.spills.new_path, pieces, size)
        if scans is not None:
            context.report.input = described
            context.report.bytes_read += sum(piece.end - piece.start for piece in pieces)
        return scans

    def up_to_limit(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        limit = self.limit
        yield from takewhile(lambda _: not limit or limit.left, pieces)
        if limit and limit.left and self.plan.is_cut:
            problem = f"the files that were listed are {limit.left:,} records short of the limit"
            warn("short of the limit", f"{problem}: raise it, or name the files to read")

    def read(self, piece: Piece, skipper: Skipper | None) -> Iterator[Batch]:
        self._context.pulse.place = _described([piece])
        self._context.report.bytes_read += piece.end - piece.start
        skip = skipper.skip_unreadable if skipper else refuse
        with storage_errors(piece.name), advice_for(self._context.settings.spec, self.plan.name):
            read = partial(self._batches, piece, self._damaged(piece, skipper))
            for batch in self.limit.first_of(read, skip) if self.limit else read(skip):
                if skipper:
                    records = batch.values[0] if self.gives_tables else batch.values
                    skipper.count(len(records) + batch.left_out)
                yield batch

    def _damaged(self, piece: Piece, skipper: Skipper | None) -> Collection[str]:
        """The files to leave out. A bad record makes its file one, unless it may be skipped."""
        if not self._bad_files:
            return ()
        check = partial(check_whole, self.reader, bool(skipper), self._context.pulse.advance)
        sound, damaged = check_files(self.reader, piece, check)
        self._bad_files.skip_files(len(sound), damaged, self.reader.format.is_text)
        return damaged

    def _batches(self, piece: Piece, without: Collection[str], skip: Skip) -> Iterator[Batch]:
        meter = self._meter
        opened = meter.begin if meter else lambda *_: None
        batches = self.reader.read([piece], skip, self._splitter, opened, without)
        has_tables = bool(self.plan.tables) or self.reader.format.gives_batches
        gives_rows = has_tables and not self.gives_tables and not self.reader.format.gives_batches
        if meter and self._splitter:
            batches = meter.of_splitter(batches)
        elif meter:
            counts_rows = gives_rows or (self.gives_tables and not self.is_side)
            batches = meter.of_batches(batches, has_tables, counts_rows)
        if gives_rows:
            from kreduce.inputs.table_reader import as_rows

            batches = (rows for batch in batches for rows in as_rows(skip, batch))
        elif self.plan.tables and not self.gives_tables:
            from kreduce.inputs.table_reader import as_batches

            batches = map(as_batches, batches)
        guard = JobCode("the splitter", lambda: piece.name) if self._splitter else nullcontext()
        while True:
            with guard:
                batch = next(batches, None)
            if batch is None:
                return
            self._context.pulse.advance()
            if not self._is_needless(batch):
                yield batch

    def _is_needless(self, batch: Batch) -> bool:
        """A mapper may not expect a batch with no rows. It gets one only to pass on its columns."""
        if not self.reader.format.gives_batches or self.gives_tables or any(map(len, batch.values)):
            return False
        context = self._context
        return not isinstance(context.work, Map) or not any(
            format_named(context.plan.header.outputs[outlet.target].format).has_one_schema
            and context.program.outputs[outlet.target].schema is None
            for outlet in context.work.outlets
            if outlet.to is Destination.OUTPUT and outlet.fused_step is None
        )


def _tables(context: TaskContext, index: int) -> TablePlan:
    from kreduce.tasks.surveyed import surveyed

    plan = context.plan.header.inputs[index].tables
    assert plan
    surveys = [Feed(r.survey) for r in readings_of(context.work) if r.input == index and r.survey]
    return surveyed(plan, context.edges(surveys[:1]))


def _described(pieces: list[Piece]) -> str:
    if not pieces:
        return ""
    name, size, _, start, end, *_ = pieces[0]
    first = name if (start, end) == (0, size) else f"{name}, bytes {start} to {end}"
    return f"{first}, and {len(pieces) - 1:,} more" if len(pieces) > 1 else first
