"""Prints the parts of a job's output."""

import os
import posixpath
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from kreduce.formats.by_extension import is_binary_table, tables_of_part
from kreduce.formats.compression import compression_of, open_stream
from kreduce_client.errors import KreduceError

_ROWS = 1024


def local_parts(folder: Path) -> Iterator[tuple[str, Iterable[bytes]]]:
    for part in sorted(filter(Path.is_file, folder.rglob("part-*"))):
        with part.open("rb") as file:
            yield str(part.relative_to(folder)), iter(partial(file.read, 1 << 20), b"")


def print_parts(parts: Iterable[tuple[str, Iterable[bytes]]], decompress: bool = False) -> None:
    """Prints each part, given its path and content. Names folders as `head` names files."""
    out, last_folder = sys.stdout.buffer, ""
    for path, chunks in parts:
        if (folder := posixpath.dirname(path)) != last_folder:
            out.write(f"==> {folder} <==\n".encode(errors="surrogateescape"))
        last_folder = folder
        compression = compression_of(path) if decompress or sys.stdout.isatty() else None
        if not (compression or is_binary_table(path)):
            out.writelines(chunks)
            continue
        with tempfile.TemporaryFile() as file:
            file.writelines(chunks)
            file.seek(0)
            if compression:
                with open_stream(file, compression, "rb") as content:
                    shutil.copyfileobj(content, out)
            else:
                _print_rows(path, file)


def _print_rows(path: str, file: BinaryIO) -> None:
    """Parquet files and their like cannot be joined, so their rows are printed as JSON Lines."""
    import msgspec

    from kreduce.arrow.pair_rows import table_rows
    from kreduce.formats.json_text import as_json
    from kreduce.model.reasons import TaskError

    try:
        for batch in tables_of_part(path, file, os.fstat(file.fileno()).st_size):
            for start in range(0, len(batch), _ROWS):
                for row in table_rows(batch.slice(start, _ROWS)):
                    sys.stdout.buffer.write(msgspec.json.format(as_json(row), indent=0) + b"\n")
    except TaskError as error:
        raise KreduceError(f"{error.message}, or save the files with -o") from None
