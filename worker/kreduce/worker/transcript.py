"""What one attempt printed: shown at once, and kept within a bound."""

import contextlib
import sys

KEPT_AT_EACH_END = 512 << 10


class Transcript:
    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # nobody may be reading any more
            sys.stderr.buffer.write(data)
            sys.stderr.buffer.flush()
        self._kept += data
        if (excess := len(self._kept) - 2 * KEPT_AT_EACH_END) > 0:
            del self._kept[KEPT_AT_EACH_END : KEPT_AT_EACH_END + excess]
            self._dropped += excess

    def __bytes__(self) -> bytes:
        gap = b"\n[%d bytes left out]\n" % self._dropped if self._dropped else b""
        return bytes(self._kept[:KEPT_AT_EACH_END] + gap + self._kept[KEPT_AT_EACH_END:])
