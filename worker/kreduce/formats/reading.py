"""Reads the pieces of a split in the job's format, and checks that the files hold still."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, BinaryIO

from kreduce.formats import text
from kreduce.formats.compression import compression_of, decompressed, extension_of
from kreduce.formats.source import Batch, Piece, Skip, Source, bad_input, refuse
from kreduce.reasons import Reason, TaskError
from kreduce.settings import JobSettings
from kreduce.spec import InputFormat
from kreduce.storage import storage_at

Splitter = Callable[[str, BinaryIO], Iterable[tuple[Any, Any]]]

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


def layout_of(name: str, format: InputFormat) -> InputFormat:
    """The format of one file: `rows` and `batches` go by its extension."""
    if format not in ("rows", "batches"):
        return format
    if layout := _TABLES.get(extension_of(name)):
        return layout
    raise bad_input(
        name,
        f"the format {format} knows a table by its extension ({', '.join(_TABLES)}): "
        "leave this file out, or set input.format (--input-format) to csv, jsonl or parquet",
    )


def read_pieces(
    settings: JobSettings,
    pieces: Iterable[Piece],
    format: InputFormat | Splitter,
    skip: Skip = refuse,
) -> Iterator[Batch]:
    """The records of the pieces, in order. What a splitter raises passes through unchanged."""
    for piece in pieces:
        path = settings.resolve(piece.name)
        storage = storage_at(path)
        _check_unchanged(path, piece)
        try:
            with storage.open(path) as file:
                kind = compression_of(piece.name) if piece.size else None
                content = decompressed(file, kind, piece.name) if kind else file
                source = Source(
                    piece, content, settings.spec.input, skip, partial(storage.read, path)
                )
                yield from _read(source, format)
        except Exception:
            _check_unchanged(path, piece)  # a change is the likelier cause
            raise
        _check_unchanged(path, piece)


def _read(source: Source, format: InputFormat | Splitter) -> Iterator[Batch]:
    if callable(format):
        return _split(source, format)
    if format in _TEXT_READERS:
        return _TEXT_READERS[format](source)
    layout = layout_of(source.name, format)
    if format == "batches":
        from kreduce.formats import batches

        return batches.read_batches(source, layout)
    if layout == "parquet":
        from kreduce.formats import parquet

        return parquet.read_rows(source)
    from kreduce.formats import csv_rows, json_lines

    if layout == "csv":
        return csv_rows.read_rows(source)
    return json_lines.read_values(source, rows=format == "rows")


def _split(source: Source, splitter: Splitter) -> Iterator[Batch]:
    def place(number: int, _: int) -> str:
        return f"{source.name}, record {number}"

    # One at a time: records may be large, and a splitter may use an object again.
    for number, pair in enumerate(splitter(source.name, source.file), 1):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            message = f"splitter must yield (key, value) pairs, not {pair!r:.80}"
            raise TaskError(Reason.JOB_ERROR, message, place=place(number, 0))
        yield Batch(pair[0], [pair[1]], partial(place, number))


def _check_unchanged(path: str, piece: Piece) -> None:
    now = storage_at(path).stat(path)
    if now is None or (now.size, now.version) != (piece.size, piece.version):
        raise TaskError(
            Reason.INPUT_CHANGED,
            f"{piece.name} {'changed' if now else 'was removed'} while the job ran: "
            "run the job again when its input holds still",
            place=piece.name,
        )
