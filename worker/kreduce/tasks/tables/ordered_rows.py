"""A reduce task's rows of an input that lies in order, read from the input's own files."""

from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.arrow.tables import Columns, as_type, no_rows
from kreduce.formats.source import bad_input
from kreduce.inputs.row_groups import PER_SECOND
from kreduce.model.activity import Activity
from kreduce.model.work import Reading
from kreduce.plan.file import KeyRange, Stretch, load_piece
from kreduce.shuffle.table_keys import array_of_number, as_keyed
from kreduce.tasks.context import TaskContext
from kreduce.tasks.input_reading import InputReader
from kreduce.tasks.tables.files import explained

ACTIVITY = Activity.READING


class OrderedRows:
    def __init__(self, context: TaskContext, reading: Reading, unit: str) -> None:
        assert context.step.by
        assert reading.input is not None
        self._context = context
        self._by = context.step.by[reading.source]
        self._input = InputReader(context, reading.input)
        assert self._input.reader.tables
        schema = as_keyed(no_rows(self._input.reader.tables.dtype), self._by).schema
        self.columns = Columns(pa.struct(schema))
        options = context.program.inputs[reading.input].options
        has_where = options is not None and options.where is not None
        self.may_drop_rows = has_where or bool(self._input.plan.logs)
        # The plan counts timestamps in the finest unit of all sources.
        self._scale = (
            PER_SECOND[unit] // PER_SECOND[schema.field(self._by[0]).type.unit] if unit else 1
        )
        self._announced = Counter[int]()  # how many batches of each stretch the pulse has been told

    def read(self, keys: KeyRange, stretches: list[Stretch], dtype: Any) -> Iterator[Any]:
        pieces = self._input.reader.reading_ahead([load_piece(each.piece) for each in stretches])
        for stretch, piece in zip(stretches, pieces, strict=True):
            numbers = count(1)
            for batch in self._input.read(piece, None):
                with explained(self._context):
                    rows = as_keyed(batch.values[0], self._by)
                    rows = as_type(self._within(rows, keys, stretch, piece.name), dtype)
                self._announce(stretch, next(numbers), len(rows))
                if len(rows):
                    yield rows

    def _within(self, rows: Any, keys: KeyRange, stretch: Stretch, name: str) -> Any:
        if not len(rows):
            return rows
        column = rows[self._by[0]]
        if not pa.types.is_integer(column.type):
            column = column.view(pa.int32() if column.type.bit_width == 32 else pa.int64())
        least, greatest = (self._scale * (end.as_py() or 0) for end in pc.min_max(column).values())
        if column.null_count or least < stretch.least or greatest > stretch.greatest:
            # The task of such a key does not read this row group, so the row would be lost.
            raise bad_input(
                name,
                f"its statistics of the column {self._by[0]!r} are wrong: write the file again, or"
                " give the step `mapper=lambda table: table`, so that it is shuffled",
            )
        if greatest < keys.least or least > keys.greatest:
            return rows[:0]
        if least < keys.least:
            first = array_of_number(-(-keys.least // self._scale), column.type)[0]
            wanted = pc.greater_equal(column, first)
            rows, column = rows.filter(wanted), column.filter(wanted)
        if greatest > keys.greatest:
            last = array_of_number(keys.greatest // self._scale, column.type)[0]
            rows = rows.filter(pc.less_equal(column, last))
        return rows

    def _announce(self, stretch: Stretch, number: int, rows: int) -> None:
        """A task may read a stretch several times, and its reducer gets each row once."""
        pulse = self._context.pulse
        if number > self._announced[id(stretch)]:
            self._announced[id(stretch)] = number
            pulse.passed[0] += stretch.piece.end - stretch.piece.start if number == 1 else 0
            pulse.expect(rows)
