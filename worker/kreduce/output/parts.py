"""The name of an output's part, and its file."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from kreduce.formats.compression import EXTENSIONS, open_stream
from kreduce.formats.interface import FileFormat, Part, PartOptions
from kreduce.model.activity import Activity
from kreduce.model.spec import Compression
from kreduce.storage import storage_at

ACTIVITY = Activity.WRITING


def part_name(index: int, format: FileFormat, compression: Compression | None) -> str:
    outer = EXTENSIONS[compression] if compression and not format.inner_compressions else ""
    return f"part-{index:05}{format.part_extension}{outer}"


@contextmanager
def write_part(path: str, format: FileFormat, options: PartOptions) -> Iterator[Part]:
    """A part that is whole and durable when the block ends."""
    with ExitStack() as stack:
        file = stack.enter_context(storage_at(path).create(path))
        if options.compression and not format.inner_compressions:
            file = stack.enter_context(open_stream(file, options.compression, "wb"))
        yield (part := stack.enter_context(format.open_part(file, options)))
        part.finish()
