"""Bytes become blocks of lines, lines become pairs, and groups become lines again."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kreduce.core import Values
from kreduce.formats.source import MAX_RECORD
from kreduce.model.quantity import show_size
from kreduce.model.reasons import Reason, TaskError

BLOCK = 64 << 10

Blocks = Iterator[bytes]


def whole_lines(chunks: Iterable[bytes]) -> Blocks:
    """As in Hadoop, a line ends with LF, CRLF or CR, or with the stream."""
    rest = bytearray()
    after_cr = False
    for chunk in filter(None, chunks):
        if after_cr and chunk.startswith(b"\n"):
            chunk = chunk[1:]
        after_cr = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if end := chunk.rfind(b"\n") + 1:
            yield bytes(rest) + chunk[:end]
            rest.clear()
        rest += chunk[end:]
        if len(rest) > MAX_RECORD:
            message = f"a line that the job writes may have {show_size(MAX_RECORD)} bytes"
            raise TaskError(Reason.LIMIT_EXCEEDED, f"{message}: end each record with a newline")
    if rest:
        yield bytes(rest) + b"\n"


class KeyRule(NamedTuple):
    """Where a line's key ends, and what stands between key and value when it is a line again."""

    separator: bytes
    fields: int
    joint: bytes
    always_joins: bool  # even if the line had no value

    def pairs(self, block: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Each line's key, and all that is to follow it."""
        separator, fields, joint, always_joins = self
        bare = joint if always_joins else b""
        for line in block.splitlines():
            if fields == 1:
                key, found, value = line.partition(separator)
                yield key, joint + value if found else bare
            elif len(parts := line.split(separator, fields)) > fields:
                yield separator.join(parts[:-1]), joint + parts[-1]
            else:
                yield line, bare

    def rejoin(self, block: bytes) -> bytes:
        if self.separator == self.joint and not self.always_joins:
            return block
        return b"".join([b"%b%b\n" % pair for pair in self.pairs(block)])


def ungroup(groups: Iterable[tuple[bytes, Values]]) -> Blocks:
    block = bytearray()
    for key, values in groups:
        between = b"\n" + key
        room = BLOCK * 100 // (100 + len(key))  # the key is repeated for every value
        while taken := values.take(room):
            block += key
            block += between.join(taken)
            block += b"\n"
            if len(block) >= BLOCK:
                yield bytes(block)
                block.clear()
    if block:
        yield bytes(block)
