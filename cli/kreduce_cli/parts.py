"""Prints a job's output that lies in a local folder."""

import json
import shutil
import sys
from pathlib import Path


def print_parts(folder: Path) -> None:
    for part in sorted(folder.glob("part-*")):
        print_part(part)


def print_part(part: Path) -> None:
    """Parquet files cannot be joined end to end, so their rows are printed as JSON Lines."""
    if part.suffix != ".parquet":
        with part.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)
        return
    import pyarrow.parquet

    for batch in pyarrow.parquet.ParquetFile(part).iter_batches(batch_size=1024):
        for row in batch.to_pylist():
            sys.stdout.buffer.write(
                json.dumps(row, default=str, ensure_ascii=False).encode() + b"\n"
            )
