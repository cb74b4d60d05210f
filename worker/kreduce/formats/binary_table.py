"""What the formats share whose files begin or end with their schema: Avro, ORC and Arrow."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.names import recased
from kreduce.formats.damage import WatchedFile, refuse_empty, refusing_damage
from kreduce.formats.interface import FileColumns, FileFormat, LookInto, Read, TableRequest
from kreduce.formats.source import (
    Batch,
    MisfitValueError,
    Piece,
    Source,
    bad_input,
    from_row,
)
from kreduce.model.spec import InputSpec

BATCH = 4 << 20


class TableFile:
    """An open file. Its methods may raise MisfitError, or a library's error for damage."""

    source: Source
    schema: Any  # a pyarrow.Schema
    has_rows: bool
    row_count = 0  # if the file tells it

    def batches(self, names: list[str], size: int) -> Iterator[Batch]:
        """These columns of the piece, in record batches. Those over `size` bytes get sliced."""
        raise NotImplementedError

    def rows(self) -> Iterator[Batch]:
        for batch in self.batches(self.schema.names, BATCH):
            for piece in _sliced(batch, BATCH):
                yield from self._as_rows(piece)

    def _as_rows(self, batch: Batch) -> Iterator[Batch]:
        from kreduce.arrow.tables import in_steps
        from kreduce.arrow.to_python import rows_of

        table, reject = batch.values[0], partial(self.skip_row, batch.place)
        for start, rows in in_steps(table, lambda start, end: rows_of(table[start:end]), reject):
            yield Batch(batch.key, rows, from_row(start, batch.place))

    def skip_row(self, place: Callable[[int], str], row: int, error: Exception) -> None:
        way_out = "read it in a TableStep, or skip such rows with maxBadRecords (--max-bad-records)"
        problem = f"a value has no form in Python ({error}): {way_out}"
        self.source.skip(MisfitValueError(place(row), problem), "")


class BinaryTable(FileFormat):
    title: str  # the format's name in a sentence

    def open_table(self, source: Source, file: WatchedFile) -> TableFile:
        raise NotImplementedError

    def survey(self, files: list[Piece], options: InputSpec, look_into: LookInto) -> list[str]:
        refuse_empty(files, self.title)
        return []

    def columns(self, source: Source, request: TableRequest) -> FileColumns:
        import pyarrow as pa

        from kreduce.arrow.carried import pack
        from kreduce.arrow.tables import Columns, no_rows, table_layout

        with self.opened(source) as table:
            rows = no_rows(pa.struct(list(table.schema)))
            # The order of categories shows only in the rows.
            if any(getattr(dtype, "ordered", False) for dtype in table.schema.types):
                first = next(table.batches(table.schema.names, request.size), None)
                rows = first.values[0][:0] if first else rows
            columns = Columns(table_layout(pack(rows).schema), has_rows=table.has_rows)
            return FileColumns({columns: source.name}, table.row_count)

    def read_rows(self, source: Source) -> Iterator[Batch]:
        if source.piece.size:
            with self.opened(source) as table:
                yield from filter(lambda batch: batch.values, table.rows())

    def read_batches(self, source: Source) -> Iterator[Batch]:
        return self._read_batches(TableRequest(None, None, BATCH), source)

    def table_reader(self, request: TableRequest) -> Read:
        return partial(self._read_batches, request)

    @contextmanager
    def opened(self, source: Source) -> Iterator[TableFile]:
        with refusing_damage(source, self.name, self.title) as file:
            try:
                yield self.open_table(source, file)
            except MisfitError as error:
                raise bad_input(source.name, str(error) if error.path else error.problem) from None

    def _read_batches(self, request: TableRequest, source: Source) -> Iterator[Batch]:
        """A file with no rows is one empty batch."""
        import pyarrow as pa

        from kreduce.arrow.tables import no_rows

        if not source.piece.size:
            return
        with self.opened(source) as table:
            names = table.schema.names
            if request.columns is not None:
                wanted = set(recased(request.columns, names))
                names = [name for name in names if name in wanted]
            for batch in table.batches(names, request.size):
                yield from _sliced(batch, request.size)
            if not (table.has_rows or source.piece.start):
                empty = no_rows(pa.struct(list(table.schema))).select(names)
                yield Batch(source.name, [empty], lambda _: source.name)


def _sliced(batch: Batch, size: int) -> Iterator[Batch]:
    from kreduce.arrow.tables import rows_in_a_slice

    rows = batch.values[0]
    if (step := rows_in_a_slice(rows, size)) == len(rows):
        yield batch
        return
    for start in range(0, len(rows), step):
        piece = rows[start : min(start + step, len(rows))]
        yield Batch(batch.key, [piece], from_row(start, batch.place))
