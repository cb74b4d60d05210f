"""Prints a job's output that lies in a local folder."""

import posixpath
import shutil
import sys
from pathlib import Path
from typing import BinaryIO

from kreduce.formats.compression import compression_of, open_stream
from kreduce_client.errors import KreduceError

_ROWS = 1024


class Headings:
    """Names each folder of an output that has several, as `head` names files."""

    def __init__(self) -> None:
        self._folder = ""

    def before(self, part: str) -> None:
        if (folder := posixpath.dirname(part)) != self._folder:
            self._folder = folder
            sys.stdout.buffer.write(f"==> {folder} <==\n".encode(errors="surrogateescape"))


def print_parts(folder: Path) -> None:
    headings = Headings()
    for part in sorted(filter(Path.is_file, folder.rglob("part-*"))):
        headings.before(str(part.relative_to(folder)))
        print_part(part)


def is_printed_as_it_is(part: str, decompress: bool) -> bool:
    is_unpacked = compression_of(part) and (decompress or sys.stdout.isatty())
    return not (is_unpacked or part.endswith(".parquet"))


def print_part(part: Path, decompress: bool = False) -> None:
    """Parquet files cannot be joined end to end, so their rows are printed as JSON Lines."""
    with part.open("rb") as file:
        if is_printed_as_it_is(part.name, decompress):
            shutil.copyfileobj(file, sys.stdout.buffer)
        elif kind := compression_of(part.name):
            with open_stream(file, kind, "rb") as content:
                shutil.copyfileobj(content, sys.stdout.buffer)
        else:
            _print_parquet(file)


def _print_parquet(file: BinaryIO) -> None:
    import msgspec

    from kreduce.arrow.pair_rows import table_rows
    from kreduce.formats.json_text import as_json
    from kreduce.formats.parquet.batches import BatchReader
    from kreduce.model.reasons import TaskError

    try:
        for batch in BatchReader(file):
            for start in range(0, len(batch), _ROWS):
                for row in table_rows(batch.slice(start, _ROWS)):
                    sys.stdout.buffer.write(msgspec.json.format(as_json(row), indent=0) + b"\n")
    except TaskError as error:
        raise KreduceError(f"{error.message}, or save the files with -o") from None
