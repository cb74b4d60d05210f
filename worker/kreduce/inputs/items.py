"""An input of items that the job itself gives. They lie in the plan file, in place of paths."""

import hashlib
import io
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import msgspec

from kreduce.formats.interface import FileFormat
from kreduce.formats.position import Position
from kreduce.formats.source import Batch, Piece, Skip, refuse, too_large
from kreduce.inputs.reader import Reader, Splitter
from kreduce.inputs.splitting import WAVES
from kreduce.model.place import Place
from kreduce.model.quantity import show_size
from kreduce.model.reasons import Reason, TaskError
from kreduce.program.job_errors import JobCode
from kreduce.program.model import Given, Input, invalid_job

ITEMS = FileFormat("items")
MAX_ITEMS, MAX_BYTES = 1_000_000, 128 << 20
_STEADY_TASKS = 256


def take(
    given: Given, what: str, input: Input, convert: Callable[[Any], Any], most: int
) -> list[Any]:
    """Up to `most` of an Input's items or paths. Each is converted before the next is asked for."""
    with JobCode(f"the function that gives the {what}", lambda: input.described):
        values = given.value() if callable(given.value) else given.value
        if isinstance(values, str | bytes | set | frozenset) or not isinstance(values, Iterable):
            kind = type(values).__name__
            problem = f"`{what}` must give a list or another iterable with an order, not a {kind}"
            raise invalid_job(f"{input.described}: {problem}")
        taken = list(map(convert, islice(values, min(most, MAX_ITEMS + 1))))
    if len(taken) > MAX_ITEMS:
        problem = f"an Input may have {MAX_ITEMS:,} {what}: put them into files, and read those"
        raise too_large(input.described, problem)
    return taken


def item_pieces(
    input: Input, capacity: int, limit: int | None, is_cached: bool
) -> tuple[list[Piece], bool]:
    """One piece for each map task, and whether any item names code that is not Python's own."""
    assert input.items
    total, pickler = 0, _Pickler()

    def pickled(item: Any) -> bytes:
        nonlocal total
        try:
            total += len(data := pickler.dumps(item))
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            problem = f"the item {item!r:.80} cannot be sent to a task ({error}): give plain values"
            raise TaskError(Reason.INVALID_JOB, f"{input.described}: {problem}") from None
        if total > MAX_BYTES:
            problem = f"items may take {show_size(MAX_BYTES)}: put them into files, and read those"
            raise too_large(input.described, problem)
        return data

    items = take(input.items, "items", input, pickled, limit or MAX_ITEMS + 1)
    if is_cached:  # a power of two, so that a few more items leave the others' tasks as they were
        step = 1 << (max(0, len(items) - 1) // _STEADY_TASKS).bit_length()
    else:
        step = max(1, -(-len(items) // (capacity * WAVES)))
    return [
        _piece(at, items[at : at + step]) for at in range(0, len(items), step)
    ], pickler.has_met_code


class _Pickler(pickle.Pickler):
    """A pickle holds only the name of a function, so a cache must look at its source."""

    def __init__(self) -> None:
        self._file = io.BytesIO()
        self.has_met_code = False
        super().__init__(self._file)

    def dumps(self, item: Any) -> bytes:
        self._file.seek(0)
        self._file.truncate()
        self.clear_memo()
        self.dump(item)
        return self._file.getvalue()

    def reducer_override(self, value: Any) -> Any:
        package = str(getattr(value, "__module__", "") or "builtins").partition(".")[0]
        self.has_met_code |= callable(value) and package not in sys.stdlib_module_names
        return NotImplemented


def _piece(first: int, items: list[bytes]) -> Piece:
    note, last = msgspec.msgpack.encode((first, items)), first + len(items) - 1
    name = f"items {first} to {last}" if last > first else f"item {first}"
    return Piece(name, len(note), hashlib.sha256(note).hexdigest(), 0, len(note), items=note)


@dataclass(frozen=True)
class ItemReader(Reader):
    as_rows: bool = False  # for a TableStep, which gets many at once, as `key` and `value`

    def read(
        self,
        pieces: Iterable[Piece],
        skip: Skip = refuse,
        splitter: Splitter | None = None,
        opened: Callable[[Piece, Position], object] = lambda *_: None,
        without: object = (),
    ) -> Iterator[Batch]:
        for piece in pieces:
            first, items = msgspec.msgpack.decode(piece.items)
            opened(piece, position := Position())
            position.rows = len(items)
            numbered = enumerate(map(pickle.loads, items), first)
            if self.as_rows:
                rows = [{"key": number, "value": item} for number, item in numbered]
                yield Batch(None, rows, partial(_place, first))
            else:
                yield from (Batch(n, [item], partial(_place, n)) for n, item in numbered)


def _place(first: int, at: int) -> str:
    return Place("the items", "position", first + at)
