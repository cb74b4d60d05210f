"""One call of a mapper, and what the two kinds of step must tell about theirs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from kreduce.model.reasons import Reason, TaskError
from kreduce.program.model import Function


class Answer(NamedTuple):
    """Of a call that has ended before its turn to be passed on."""

    items: list[Any]  # as `AnyMapping.hold` gives them
    counts: list[tuple[str, float]]
    size: int  # about the bytes of the items


class Refusal(NamedTuple):
    """The failure for which a record is to be skipped. Another job makes the call again."""

    job: str
    message: str
    place: str
    traceback: str

    def error(self) -> TaskError:
        return TaskError(Reason.JOB_ERROR, self.message, place=self.place, traceback=self.traceback)


@dataclass(slots=True, eq=False)
class Call:
    key: Any
    value: Any  # a record or a table
    place: Callable[[], str]
    records: int = 1
    answer: Answer | None = None
    error: BaseException | None = None  # until it is settled
    refusal: Refusal | None = None
    has_failed: bool = False  # whether that is what ended its task
    was_stuck: bool = False  # whether it took so long before that it was given up

    @property
    def has_ended(self) -> bool:
        return bool(self.answer or self.refusal)


class Records(Protocol):
    """A task's records that have not been called yet."""

    seconds_a_call: float  # as an earlier task has measured it, or 0

    def __iter__(self) -> Iterator[Call]: ...

    def __next__(self) -> Call: ...

    def map_while_fast(self, slow: float) -> float | None:
        """Maps some in a tight loop. Returns the seconds of a `slow` call that has ended it."""


class PlainRecords:
    """Records that have no tight loop."""

    def __init__(self, calls: Iterator[Call], seconds_a_call: float = 0.0) -> None:
        self._calls = calls
        self.seconds_a_call = seconds_a_call

    def __iter__(self) -> Iterator[Call]:
        return self._calls

    def __next__(self) -> Call:
        return next(self._calls)

    def map_while_fast(self, slow: float) -> float | None:
        return None


class AnyMapping(Protocol):
    """A mapper and its sink. An item is what the sink takes: a pair, or a batch with its tag."""

    may_skip: bool  # whether the job goes on without a record on which the mapper fails
    most_held: int  # bytes of one call's items, unless it may be tried again
    backlog: int  # the calls that may wait for their turn, for each that is under way

    @property
    def mapper(self) -> Function: ...

    def invoke(self, call: Call) -> Any:
        """Leaves the call as it is, whatever the mapper does: it may be made again."""

    def size_of(self, call: Call) -> int:
        """About the bytes of its record."""

    def items(self, returned: Any) -> Iterable[Any]: ...

    def hold(self, item: Any, may_change: bool = True) -> tuple[Any, int]:
        """The item with its size, and as a copy if job code `may_change` it."""

    def emit(self, call: Call, items: Iterable[Any]) -> bool:
        """Takes items, held or not. Returns False if it has skipped the record, or raises."""

    def skip(self, call: Call, error: TaskError) -> None: ...

    def pack(self, value: Any) -> Any:
        """A call's value, for pickle."""

    def unpack(self, packed: Any) -> Any: ...
