"""Results that are being read from DuckDB, whose connection can run no other query meanwhile.

A combiner is called while its mapper's result is still being read. The rest of that result then
waits on the local disk.
"""

import tempfile
from collections.abc import Iterator
from typing import Any
from weakref import WeakSet

import pyarrow as pa

from kreduce.model.activity import Activity

ACTIVITY = Activity.JOB_CODE
_open: "WeakSet[OpenResult]" = WeakSet()


class OpenResult:
    def __init__(self, reader: Any) -> None:
        self._reader = reader
        self._rest: Iterator[Any] = iter(reader)

    def __iter__(self) -> Iterator[Any]:
        _open.add(self)
        try:
            while (batch := next(self._rest, None)) is not None:
                yield batch
        finally:
            _open.discard(self)
            self._reader.close()

    def set_aside(self) -> None:
        _open.discard(self)
        file, failure = tempfile.TemporaryFile(), None  # noqa: SIM115
        with pa.ipc.new_stream(file, self._reader.schema) as writer:
            try:
                for batch in self._rest:
                    writer.write_batch(batch)
            except Exception as error:  # which belongs to the function that gave the result
                failure = error

        def read_back() -> Iterator[Any]:
            with file:
                if failure:
                    raise failure
                file.seek(0)
                yield from pa.ipc.open_stream(file)

        self._rest = read_back()


def set_results_aside() -> None:
    for result in list(_open):
        result.set_aside()
