"""The format `arrow`: Arrow's IPC files, which are also called Feather, and its streams."""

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
        before, texts = 0, _text_columns(self._reader.schema) if names else []
        for batch in self._of_piece():
            batch = (batch if names else batch.select([])).replace_schema_metadata()
            _validate(batch, texts)
            yield Batch(self.source.name, [batch], places_after(self.source.piece, before))
            before += len(batch)

    def _open(self, columns: list[int] | None = None) -> Any:
        from pyarrow import ipc

        self._file.seek(0)
        options = ipc.IpcReadOptions(use_threads=False, included_fields=columns)
        opener = ipc.open_file if isinstance(self, _IpcFile) else ipc.open_stream
        return opener(self._file, options=options)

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

    def _of_piece(self) -> Iterator[Any]:
        for number, offset in enumerate(self.offsets()):
            if self.source.piece.holds(offset):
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


def _text_columns(schema: Any) -> list[tuple[int, Any]]:
    """The index of each, and the type of bytes that has its layout."""
    import pyarrow as pa

    as_bytes = {pa.string().id: pa.binary(), pa.large_string().id: pa.large_binary()}
    return [(at, as_bytes[each.id]) for at, each in enumerate(schema.types) if each.id in as_bytes]


def _validate(batch: Any, texts: list[tuple[int, Any]]) -> None:
    """Nothing has checked the offsets in a batch, and a wrong one would crash the process."""
    import numpy as np

    batch.validate()
    # To check the UTF-8 of each short string takes half as long as reading it.
    for at, as_bytes in texts:
        column = batch.column(at)
        if (data := column.buffers()[2]) and np.maximum.reduce(np.frombuffer(data, "u1")) < 128:
            batch = batch.set_column(at, "", column.view(as_bytes))
    batch.validate(full=True)
