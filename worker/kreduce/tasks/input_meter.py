"""Tells the pulse what share of a map task's split each batch brings it to."""

import time
from collections.abc import Iterator

from kreduce.formats.position import Position
from kreduce.formats.source import Batch, Piece
from kreduce.model.pulse import Pulse
from kreduce.tasks.limit import Limit

_SPLITTER_SECONDS = 0.05  # between looks at the file, since a splitter's batch is a single record


class InputMeter:
    """Each piece counts by its size in storage."""

    def __init__(self, pulse: Pulse, pieces: list[Piece], limit: Limit | None) -> None:
        self._pulse = pulse
        self._limit = limit
        self._total = max(1, sum(piece.end - piece.start for piece in pieces))
        self._before = self._size = 0  # the bytes of the earlier pieces, and of the open one
        self._position = Position()

    def begin(self, piece: Piece, position: Position) -> None:
        self._before += self._size
        self._size, self._position = piece.end - piece.start, position

    def of_batches(
        self, batches: Iterator[Batch], has_tables: bool, counts_rows: bool
    ) -> Iterator[Batch]:
        """With `counts_rows`, each row of a table is a record to the mapper's loop."""
        read = 0
        for batch in batches:
            rows = len(batch.values[0] if has_tables else batch.values)
            read += rows + batch.left_out
            self._expect(rows if counts_rows else len(batch.values), self._position.share(read))
            yield batch

    def of_splitter(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        untold, due = 0, 0.0
        for batch in batches:
            untold += 1
            if (now := time.monotonic()) >= due:
                # A splitter that has read all of its file may have any number of records left.
                self._expect(untold, self._position.share(0) % 1)
                untold, due = 0, now + _SPLITTER_SECONDS
            yield batch
        self._expect(untold, 1.0)

    def _expect(self, records: int, share_of_piece: float) -> None:
        share = (self._before + self._size * share_of_piece) / self._total
        if limit := self._limit:  # a trial ends with its limit or its input, whichever is first
            records = min(records, limit.left)
            share = max(share, 1 - (limit.left - records) / limit.records)
        self._pulse.expect(records, share)
