"""Reads pieces of an input in its format, and checks that the files hold still."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

from kreduce.formats import text
from kreduce.formats.compression import compression_of, extension_of, last_extension
from kreduce.formats.decompression import decompressed
from kreduce.formats.hive import FolderColumns, add_to_rows
from kreduce.formats.signatures import UNREADABLE_EXTENSIONS, check_signature, refuse_unreadable
from kreduce.formats.source import Batch, Piece, Skip, Source, bad_input, head_of, refuse
from kreduce.reasons import Reason, TaskError
from kreduce.settings import is_remote, resolve
from kreduce.spec import Input, InputFormat
from kreduce.storage import ChangedError, Entry, storage_at
from kreduce.storage.interface import SMALL_FILE
from kreduce.storage.threads import ahead

if TYPE_CHECKING:
    from concurrent.futures import Future

    from kreduce.formats.table_input import TableReader

Splitter = Callable[[str, BinaryIO], Iterable[tuple[Any, Any]]]

_FILES_AHEAD = 16
TABLE_FORMATS = ("csv", "jsonl", "parquet", "rows", "batches")
_TEXT_READERS = {
    "lines": text.read_lines,
    "blocks": text.read_blocks,
    "files": text.read_file,
    "bytes": text.read_bytes,
}
_TABLES: dict[str, InputFormat] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
}


def is_table_file(name: str) -> bool:
    return extension_of(name) in _TABLES


@dataclass(frozen=True)
class Reader:
    """One input of a job."""

    options: Input
    root: str  # where relative paths start
    format: InputFormat | None  # None: the job's splitter
    folder_columns: FolderColumns = field(default_factory=FolderColumns)
    memory: int = sys.maxsize  # what the process may hold
    tables: "TableReader | None" = None  # reads in place of the format, for a TablePlan
    _begun: "dict[Piece, Future[BinaryIO]]" = field(default_factory=dict, compare=False)

    def layout_of(self, name: str) -> InputFormat | None:
        """The format of one file: `rows` and `batches` go by its extension."""
        if self.format not in ("rows", "batches"):
            return self.format
        if layout := _TABLES.get(extension_of(name)):
            return layout
        if what := UNREADABLE_EXTENSIONS.get(last_extension(name)):
            refuse_unreadable(name, what)
        advice = "rename this file, or leave it out"
        if self.format == "rows":  # a job that expects batches would misread those formats' dicts
            advice += ", or set input.format (--input-format) to csv, jsonl or parquet"
        known = f"knows a table by its extension ({', '.join(_TABLES)})"
        raise bad_input(name, f"the format {self.format} {known}: {advice}")

    def read(
        self, pieces: Iterable[Piece], skip: Skip = refuse, splitter: Splitter | None = None
    ) -> Iterator[Batch]:
        """The records of the pieces, in order. What a splitter raises passes through unchanged."""
        for piece in pieces:
            with self.open(piece, skip) as source:
                yield from _split(source, splitter) if splitter else self._records(source)

    @contextmanager
    def open(self, piece: Piece, skip: Skip = refuse) -> Iterator[Source]:
        path = resolve(self.root, piece.name)
        storage = storage_at(path)
        try:
            with ExitStack() as stack:
                begun = self._begun.pop(piece, None)
                file = stack.enter_context(begun.result() if begun else self._open_listed(piece))
                content = self._content(piece, file, stack)
                columns = self.folder_columns.of(piece.name)
                yield Source(
                    piece, content, self.options, skip, partial(storage.read, path), columns
                )
            self._open_listed(piece).close()  # on a disk, it may have been written meanwhile
        except Exception as error:
            _check_unchanged(path, piece, error)  # a change is the likelier cause
            raise

    def reading_ahead(self, pieces: list[Piece]) -> Iterator[Piece]:
        """The same pieces. Small files in remote storage are on their way before they are read."""

        def begin(piece: Piece) -> BinaryIO:
            file = self._open_listed(piece)
            if piece.size <= SMALL_FILE:
                head_of(file)
            return file

        if len(pieces) < 2 or not all(is_remote(piece.name) for piece in pieces):
            yield from pieces
            return
        for piece, begun in ahead(begin, pieces, _FILES_AHEAD):
            self._begun[piece] = begun
            yield piece

    def _open_listed(self, piece: Piece) -> BinaryIO:
        path = resolve(self.root, piece.name)
        return storage_at(path).open(path, Entry(path, piece.size, piece.version), piece.end)

    def _content(self, piece: Piece, file: BinaryIO, stack: ExitStack) -> BinaryIO:
        name, layout = piece.name, self.layout_of(piece.name)
        kind = compression_of(name) if piece.size else None
        if layout == "parquet" and last_extension(name) in UNREADABLE_EXTENSIONS:
            check_signature(name, head_of(file), expected="parquet")
        # The extension of a.parquet.gz often names the compression inside the Parquet file.
        if not kind or head_of(file).startswith(b"PAR1"):
            return file
        content = decompressed(file, kind, name, self.memory)
        return _on_disk(content, stack) if layout == "parquet" else content

    def _records(self, source: Source) -> Iterator[Batch]:
        layout = self.layout_of(source.name)
        assert layout
        if layout in _TEXT_READERS:
            return _TEXT_READERS[layout](source)
        if self.tables:
            return self.tables.read(source, layout)
        if self.format == "batches":
            from kreduce.formats import batches

            return batches.read_batches(source, layout)
        return map(partial(add_to_rows, source.folder_columns), self._rows(source, layout))

    def _rows(self, source: Source, layout: InputFormat) -> Iterator[Batch]:
        if layout == "parquet":
            from kreduce.formats import parquet

            return parquet.read_rows(source)
        from kreduce.formats import csv_rows, json_lines

        if layout == "csv":
            return csv_rows.read_rows(source)
        if self.format == "rows":
            return json_lines.read_rows(source)
        return json_lines.read_values(source)


def _on_disk(content: BinaryIO, stack: ExitStack) -> BinaryIO:
    """Parquet is read out of order, and in a stream each step back would decompress it anew."""
    import shutil
    import tempfile

    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(content, copy)
    copy.seek(0)
    return copy


def _split(source: Source, splitter: Splitter) -> Iterator[Batch]:
    def place(number: int, _: int) -> str:
        return f"{source.name}, record {number}"

    # One at a time: records may be large, and a splitter may use an object again.
    for number, pair in enumerate(splitter(source.name, source.file), 1):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            message = f"splitter must yield (key, value) pairs, not {pair!r:.80}"
            raise TaskError(Reason.JOB_ERROR, message, place=place(number, 0))
        yield Batch(pair[0], [pair[1]], partial(place, number))


def _check_unchanged(path: str, piece: Piece, error: Exception) -> None:
    now = storage_at(path).stat(path)
    if isinstance(error, ChangedError) or now != Entry(path, piece.size, piece.version):
        raise TaskError(
            Reason.INPUT_CHANGED,
            f"{piece.name} {'changed' if now else 'was removed'} while the job ran: "
            "run the job again when its input holds still",
            place=piece.name,
        )
