"""Tells when a part has reached `max_size`, while its content is still to be compressed."""

import io

from kreduce.formats.compression import open_stream
from kreduce.model.spec import Compression

_LARGEST_SAMPLE = 256 << 10
_SAMPLES = 8  # for each `max_size` of content


class SizeEstimate:
    """A compressor holds back up to some MiB, so this compresses samples by itself."""

    def __init__(self, max_size: int, compression: Compression | None) -> None:
        self._max_size = max_size
        self._compression = compression
        self._sample = bytearray()
        self._size = 0
        self._sampled = self._compressed = 0

    def add(self, content: bytes, beside: int = 0) -> bool:
        """Returns whether the part is full. `beside` is what else the file holds by now."""
        self._size += len(content)
        if not (self._max_size and self._compression):
            return 0 < self._max_size <= self._size
        if self._sampled <= _LARGEST_SAMPLE * (1 + _SAMPLES * self._size // self._max_size):
            self._sample += content
        if len(self._sample) >= min(_LARGEST_SAMPLE, self._max_size):
            with open_stream(packed := io.BytesIO(), self._compression, "wb") as stream:
                stream.write(self._sample)
            self._sampled += len(self._sample)
            self._compressed += packed.tell()
            self._sample.clear()
        size = self._size * self._compressed // max(1, self._sampled)
        return size + beside >= self._max_size
