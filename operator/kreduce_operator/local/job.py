"""What a local run is asked to do."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from msgspec import Struct

from kreduce.model.spec import Spec

if TYPE_CHECKING:
    from kreduce_operator.coordinator.progress import Progress


class ListenError(Exception):
    """The address for workers started by hand cannot be used."""


class LocalJob(Struct, kw_only=True):
    spec: Spec
    folder: str  # a temporary one, which the workers remove if this process is killed
    workers: int  # to start here; others may join by hand
    say: Callable[[str], None]
    memory: int | None = None  # each worker's limit
    script: str | None = None
    import_root: str | None = None
    variables: Mapping[str, str] = {}
    files: Mapping[str, bytes | str] = {}  # name in the working folder -> content, or path
    listen: str | None = None
    receipt: str = ""  # where the commit is to note the output's files
    watch: Callable[["Progress"], None]
    output: int | None = None  # a descriptor for what tasks print
    interrupts: Callable[[], int] = lambda: 0  # how many so far, where signals cannot tell
