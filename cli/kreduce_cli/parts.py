"""Prints a job's output that lies in a local folder."""

import shutil
import sys
from pathlib import Path
from typing import BinaryIO

from kreduce_cli.errors import CommandError

_ROWS = 1024


def print_parts(folder: Path) -> None:
    for part in sorted(folder.glob("part-*")):
        print_part(part)


def print_part(part: Path) -> None:
    """Parquet files cannot be joined end to end, so their rows are printed as JSON Lines."""
    with part.open("rb") as file:
        if part.suffix == ".parquet":
            _print_parquet(file)
        else:
            shutil.copyfileobj(file, sys.stdout.buffer)


def _print_parquet(file: BinaryIO) -> None:
    import msgspec

    from kreduce.formats.json_text import as_json
    from kreduce.formats.parquet_batches import BatchReader
    from kreduce.formats.writing import table_rows
    from kreduce.reasons import TaskError

    try:
        for batch in BatchReader(file):
            for start in range(0, len(batch), _ROWS):
                for row in table_rows(batch.slice(start, _ROWS)):
                    sys.stdout.buffer.write(msgspec.json.format(as_json(row), indent=0) + b"\n")
    except TaskError as error:
        raise CommandError(f"{error.message}, or save the files with -o") from None
