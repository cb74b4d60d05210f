"""The format `arrow`: Arrow's IPC files, which are also called Feather, and its streams."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, BinaryIO

from kreduce.arrow.misfit import MisfitError
from kreduce.formats.binary_table import BinaryTable, TableFile
from kreduce.formats.damage import WatchedFile
from kreduce.formats.decompression import for_random_access
from kreduce.formats.interface import Cut
from kreduce.formats.source import Batch, Source, head_of, places_after

_FILE_MAGIC, _MESSAGE_MAGIC = b"ARROW1", b"\xff\xff\xff\xff"
_END_MARKS = _MESSAGE_MAGIC + bytes(4), bytes(4)  # the second is from before Arrow 0.15
_OFFSETS = {"string": "i4", "large_string": "i8"}


class ArrowIpc(BinaryTable):
    title = "Arrow"
    extensions = (".arrow", ".arrows", ".feather", ".ipc")
    magic: Any = (_FILE_MAGIC, _MESSAGE_MAGIC)

    def cut(self, encoding: str) -> Cut:
        return Cut.AT_BORDERS

    def borders(self, source: Source, size: int, advance: Callable[[], None]) -> list[int]:
        borders = [0]
        with self.opened(source) as table:
            assert isinstance(table, _Ipc)
            for offset in table.offsets():
                advance()
                if offset - borders[-1] >= size:
                    borders.append(offset)
        return [*borders, source.piece.size]

    def content(
        self, name: str, file: BinaryIO, decompress: Callable[[], BinaryIO], stack: ExitStack
    ) -> BinaryIO:
        content = decompress()
        is_file = head_of(content).startswith(_FILE_MAGIC)
        return for_random_access(content, stack) if is_file else content

    def open_table(self, source: Source, file: WatchedFile) -> TableFile:
        is_file = head_of(source.file).startswith(_FILE_MAGIC)
        return _IpcFile(source, file) if is_file else _IpcStream(source, file)


class _Ipc(TableFile):
    def __init__(self, source: Source, file: WatchedFile) -> None:
        self.source = source
        self._file = file
        self._reader = self._open()
        self.schema = self._reader.schema.remove_metadata()
        if len(set(self.schema.names)) < len(self.schema):
            raise MisfitError("two columns have one name: rename one")

    def offsets(self) -> Iterator[int]:
        """Where a piece may begin."""
        raise NotImplementedError

    def batches(self, names: list[str], size: int) -> Iterator[Batch]:
        if 0 < len(names) < len(self.schema):
            self._reader = self._open([self.schema.get_field_index(name) for name in names])
        types = self._reader.schema.types if names else []
        before, texts = 0, [at for at, dtype in enumerate(types) if str(dtype) in _OFFSETS]
        for batch in self._of_piece():
            batch = (batch if names else batch.select([])).replace_schema_metadata()
            _validate(batch, texts)
            yield Batch(self.source.name, [batch], places_after(self.source.piece, before))
            before += len(batch)

    def _open(self, columns: list[int] | None = None) -> Any:
        from pyarrow import ipc

        self._file.seek(0)
        return self._new_reader(ipc.IpcReadOptions(use_threads=False, included_fields=columns))

    def _new_reader(self, options: Any) -> Any:
        raise NotImplementedError

    def _of_piece(self) -> Iterator[Any]:
        raise NotImplementedError


class _IpcFile(_Ipc):
    def __init__(self, source: Source, file: WatchedFile) -> None:
        super().__init__(source, file)
        self.has_rows = self._reader.num_record_batches > 0

    def offsets(self) -> Iterator[int]:
        """A batch counts as lying where it would if all had one size, so planning reads none."""
        count = self._reader.num_record_batches
        return (self.source.piece.size * number // count for number in range(count))

    def _new_reader(self, options: Any) -> Any:
        from pyarrow import OSFile, ipc

        # pyarrow reads a file on a disk a tenth faster by itself than through Python.
        is_on_disk = isinstance(getattr(self.source.file, "raw", None), io.FileIO)
        file = OSFile(os.dup(self.source.file.fileno())) if is_on_disk else self._file
        return ipc.open_file(file, options=options)

    def _of_piece(self) -> Iterator[Any]:
        piece, count = self.source.piece, self._reader.num_record_batches
        first, end = (-(-offset * count // piece.size) for offset in (piece.start, piece.end))
        for number in range(first, end):
            self.source.position.offset = piece.size * (number + 1) // count
            yield self._reader.get_batch(number)


class _IpcStream(_Ipc):
    def __init__(self, source: Source, file: WatchedFile) -> None:
        super().__init__(source, file)
        after_schema = file.tell()
        self.has_rows = file.read(8) not in _END_MARKS
        file.seek(after_schema)

    def offsets(self) -> Iterator[int]:
        # A batch may need any dictionary that came before it.
        if "dictionary<" not in str([str(dtype) for dtype in self.schema.types]):
            yield from (self._file.tell() for _ in self._of_piece())

    def _new_reader(self, options: Any) -> Any:
        from pyarrow import ipc

        return ipc.open_stream(self._file, options=options)

    def _of_piece(self) -> Iterator[Any]:
        piece, file = self.source.piece, self._file
        if piece.start:
            file.seek(piece.start)
        while piece.holds(offset := file.tell()):
            try:
                yield self._reader.read_next_batch()
            except StopIteration:
                # pyarrow also takes a stream that just breaks off for a whole one.
                if file.tail[offset - file.tell() :] not in _END_MARKS:
                    raise EOFError from None
                if file.read(1):
                    raise ValueError("bytes follow its end") from None
                return


def _validate(batch: Any, texts: list[int]) -> None:
    """Nothing has checked the offsets in a batch, and a wrong one would crash the process."""
    batch.validate()  # its buffers' sizes, and each column's first and last offset
    for at in reversed(texts):
        if _is_sound_ascii(batch.column(at)):
            batch = batch.remove_column(at)
    batch.validate(full=True)


def _is_sound_ascii(texts: Any) -> bool:
    """To check each short string by itself, as pyarrow does, takes half as long as reading it."""
    import numpy as np

    validity, offsets, characters = texts.buffers()
    if not (characters and len(texts)):
        return False
    if texts.null_count:
        bits = np.unpackbits(np.frombuffer(validity, "u1"), count=len(texts), bitorder="little")
        if len(texts) - np.count_nonzero(bits) != texts.null_count:
            return False
    ends = np.frombuffer(offsets, _OFFSETS[str(texts.type)], len(texts) + 1)
    is_ascii = np.maximum.reduce(np.frombuffer(characters, "u1")) < 128
    return bool(is_ascii and not np.count_nonzero(ends[1:] < ends[:-1]))
