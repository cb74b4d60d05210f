"""The forms in which records reach a mapper. Each kind of step takes them all."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from kreduce.formats.source import Batch
from kreduce.program.model import Engine
from kreduce.tasks.bad_records import Skipper

if TYPE_CHECKING:
    from kreduce.inputs.scans import FileScan


class InputRecords(NamedTuple):
    """An input's records, as its format gives them."""

    batches: Iterable[Batch]
    skipper: Skipper | None  # takes those that the mapper fails on, if the job allows any


class StoredPairs(NamedTuple):
    """What an earlier Step wrote: the blocks of each file, with the task that made it."""

    files: Iterable[tuple[str, Iterator[bytes]]]


class Tables(NamedTuple):
    """Rows in Arrow's form: each Batch holds one record batch."""

    batches: Iterable[Batch]
    columns: Any = None  # their struct type, if a task with no rows is to pass that on
    # The same rows for an engine to read by itself, in place of `batches`, if it can.
    scans: "Callable[[Engine], list[FileScan] | None]" = lambda _: None


class Rest(NamedTuple):
    """A piece of what a slow task of the same stage has left undone."""

    path: str
    skipper: Skipper | None


Stream = InputRecords | StoredPairs | Tables | Rest
