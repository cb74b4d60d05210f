"""The format of an output with a `writer` of the job's own.

A writer pulls its pairs, and a task pushes them. So they wait in a local file until the task has
all. The writer gets a local file too, so that it can seek whether the output is on disk or in S3.
"""

import gc
import os
import pickle
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import chain
from typing import Any, BinaryIO, Self

from kreduce.arrow.pair_rows import is_table
from kreduce.formats.interface import FileFormat, Part, PartOptions
from kreduce.formats.spool import open_spool, unpickled
from kreduce.model.activity import Activity
from kreduce.model.reasons import Reason, TaskError

ACTIVITY = Activity.WRITING


class OwnWriter(FileFormat):
    writes_rows = writes_empty_parts = False
    always_rolls_over = True

    def open_part(self, file: BinaryIO, options: PartOptions) -> AbstractContextManager[Part]:
        return _WriterPart(file, options)


class _WriterPart(Part):
    def __init__(self, file: BinaryIO, options: PartOptions) -> None:
        self._file = file
        self._options = options
        self._spool = open_spool(options.workspace)
        self._handed_over: Iterator[Any] | None = None  # by the part before

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.rest is None or self._handed_over:  # or else the next part reads on in it
            self._spool.close()

    def prepare(self, key: Any, value: Any) -> bytes:
        if key is None and is_table(value):
            if not len(value):
                return b""
            value = _compact(value)
        try:
            return pickle.dumps((key, value), pickle.HIGHEST_PROTOCOL)
        except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
            problem = f"a pair for the writer cannot be pickled ({error}): yield plain values"
            raise TaskError(Reason.JOB_ERROR, problem) from None

    def write(self, prepared: bytes | Iterator[Any]) -> None:
        if isinstance(prepared, bytes):
            self._spool.write(prepared)
        else:
            self._handed_over = prepared

    def finish(self) -> None:
        pairs = self._handed_over or unpickled(self._spool)
        if (first := next(pairs, None)) is None:
            return
        with tempfile.TemporaryFile(dir=self._options.workspace) as local:
            self._call_writer(local.fileno(), first, pairs)
            local.seek(0)
            shutil.copyfileobj(local, self._file, 1 << 20)

    def _call_writer(self, descriptor: int, first: Any, pairs: Iterator[Any]) -> None:
        """The writer may close its file, or leave that to an io.TextIOWrapper that it drops."""
        assert self._options.writer
        file = open(descriptor, "r+b", closefd=False)  # noqa: SIM115
        alive, max_size, has_ended = weakref.ref(file), self._options.max_size, False

        def size() -> int:
            own = alive()
            return own.tell() if own and not own.closed else os.fstat(descriptor).st_size

        def until_full() -> Iterator[Any]:
            nonlocal has_ended
            pair = first
            for later in pairs:
                yield pair
                pair = later
                if max_size and size() >= max_size:
                    self.rest = _Rest(pair, pairs)
                    has_ended = True
                    return
            has_ended = True
            yield pair

        self._options.writer(file, until_full())
        del file
        if alive():
            gc.collect()  # a wrapper in a cycle still holds what was written to it
        if (left := alive()) and not left.closed:
            left.close()
        if not has_ended:
            problem = "the writer returned before it had taken all pairs: let it write each"
            raise TaskError(Reason.JOB_ERROR, problem)


def _compact(table: Any) -> Any:
    """The pickle of a slice would hold all of the table that it was cut from."""
    import pyarrow as pa

    if isinstance(table, pa.RecordBatch):
        return pa.concat_batches([table])
    return pa.Table.from_batches(list(map(_compact, table.to_batches())))


class _Rest(Iterator[Any]):
    """A pair that was taken out, and those after it. Unlike `chain`, these do not nest."""

    def __init__(self, first: Any, pairs: Iterator[Any]) -> None:
        self._later: Iterator[Any] = pairs._later if isinstance(pairs, _Rest) else pairs
        self._all = chain([first], self._later)

    def __next__(self) -> Any:
        return next(self._all)
