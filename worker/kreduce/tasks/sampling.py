"""What the samples of pairs and of tables share: the keys that are kept, and the ranges they give.

The ranges decide only how even the partitions are. Any ranges give the right order.
"""

from collections.abc import Sequence
from typing import TypeVar

from kreduce.core import BlockSink, Merge, Pairs
from kreduce.model.reasons import TaskError
from kreduce.model.spec import allows_any
from kreduce.model.work import Feed
from kreduce.shuffle.file import find_segment, read_blocks
from kreduce.tasks.context import TaskContext
from kreduce.tasks.input_reading import Skipper
from kreduce.tasks.outlets import intermediate_file

MAX_PLACES = 2000
SAMPLED_ROWS = 1024  # of a table, at each place
_MAX_KEYS = 200_000
_KEY_PREFIX = 256

_Item = TypeVar("_Item")


class KeySample:
    """Keeps every nth key, and doubles n whenever that is too many."""

    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self._keys: list[bytes] = []
        self._most = max(2, min(_MAX_KEYS, context.memory() // (_KEY_PREFIX + 64)))
        self._every = 1
        self._seen = 0

    def add(self, key: bytes) -> None:
        if self._seen % self._every == 0:
            self._keys.append(key[:_KEY_PREFIX])
            if len(self._keys) > self._most:
                del self._keys[1::2]
                self._every *= 2
        self._seen += 1

    def write_bounds(self, partitions: int) -> None:
        keys, context = sorted(self._keys), self._context
        with intermediate_file(context, context.file_name) as file:
            blocks = BlockSink(file.add)
            if keys:
                blocks.extend(
                    (None, keys[len(keys) * i // partitions]) for i in range(1, partitions)
                )
            blocks.flush()
        context.report.has_written = file.exists


def read_bounds(context: TaskContext, stage: str) -> list[bytes]:
    """The first key of each partition but the first, encoded."""
    edges = context.edges([Feed(stage)])
    with edges.blaming_makers():
        runs = (read_blocks(find_segment(path)) for path in edges.paths())
        return [bound for _, bound in Pairs(Merge(runs))]


def quiet_skipper(context: TaskContext) -> Skipper | None:
    return _Unnoticed() if allows_any(context.settings.spec.max_bad_records) else None


class _Unnoticed:
    """The map tasks will meet the same bad records, and account for them."""

    def count(self, records: int) -> None:
        pass

    def skip(self, error: TaskError, record: str) -> None:
        pass

    skip_unreadable = skip


def spread(items: Sequence[_Item], count: int) -> Sequence[_Item]:
    if len(items) <= count:
        return items
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]


def table_places(partitions: int) -> int:
    """Fewer than for pairs, since each costs a whole batch."""
    return min(max(16, partitions), MAX_PLACES)
