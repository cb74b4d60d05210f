"""Tells a file that is damaged from storage that has failed, while a library reads the file."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

from kreduce.formats.compression import last_extension
from kreduce.formats.signatures import check_signature
from kreduce.formats.source import DamagedFileError, Piece, Source, head_of, is_from_content

_TAIL = 512
_TRUSTED_READ = 16 << 20


class WatchedFile(io.RawIOBase):
    """A file that remembers its last bytes and its own error, which a library may swallow."""

    def __init__(self, source: Source) -> None:
        self.error: Exception | None = None
        self.tail = b""  # the last bytes that were read
        self._file = source.file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._file.tell()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_SET and not 0 <= offset < 1 << 43:  # as far as any disk can seek
            raise ValueError("an offset lies outside the file")
        try:
            return self._file.seek(offset, whence)
        except Exception as error:
            self.error = error
            raise

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            raise ValueError("a length is negative")
        try:
            data = self._file.read(size) if size <= _TRUSTED_READ else self._in_steps(size)
        except Exception as error:
            self.error = error
            raise
        self.tail = (self.tail + data[-_TAIL:])[-_TAIL:]
        return data

    def _in_steps(self, size: int) -> bytes:
        """A damaged length may ask for terabytes, which one read would allocate."""
        content = io.BytesIO()
        while data := self._file.read(min(size - content.tell(), _TRUSTED_READ)):
            content.write(data)
        return content.getvalue()


def refuse_empty(files: list[Piece], title: str) -> None:
    for file in files:
        # Hive leaves an empty file, with no extension, for a bucket that has no rows.
        if not file.size and last_extension(file.name):
            problem = f"is empty, which a whole {title} file never is"
            raise DamagedFileError(file.name, f"{problem}: write it again, or remove it")


@contextmanager
def refusing_damage(source: Source, format: str, title: str) -> Iterator[WatchedFile]:
    """Whatever a library raises in the block is the file's fault, unless reading itself failed."""
    file = WatchedFile(source)
    try:
        yield file
    except Exception as error:
        if file.error:
            raise file.error from None
        if not is_from_content(error):
            raise
        check_signature(source.name, head_of(source.file), expected=format)
        cause = "it ends early" if isinstance(error, EOFError) else str(error).partition("\n")[0]
        problem = f"not a whole {title} file, or an invalid one ({cause:.200})"
        raise DamagedFileError(source.name, f"{problem}: replace it or leave it out") from None
    if file.error:
        raise file.error
