"""What a local run is asked to do, and how it ended."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from kreduce.model.settings import JobSettings

if TYPE_CHECKING:
    from kreduce_operator.coordinator.coordinator import Coordinator
    from kreduce_operator.coordinator.progress import Progress


class ListenError(Exception):
    """The address for workers started by hand cannot be used."""


class LocalJob(Struct, kw_only=True):
    settings: JobSettings
    folder: str  # a temporary one, which the workers remove if this process is killed
    workers: int  # to start here; others may join by hand
    say: Callable[[str], None]
    memory: int | None = None  # each worker's limit
    variables: Mapping[str, str] = {}
    listen: str | None = None
    watch: Callable[["Progress"], None]
    output: int | None = None  # a descriptor for what tasks print
    interrupts: Callable[[], int] = lambda: 0  # how many so far, where signals cannot tell
    has_debugger: bool = False  # then this process runs the tasks itself


class Outcome(NamedTuple):
    progress: "Progress"
    reason: str  # the verdict's
    is_cleaned_up: bool
    seconds: float = 0.0
    coordinator: "Coordinator | None" = None  # a run with the debugger has none
