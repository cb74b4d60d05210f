"""Checks the checksums of Parquet's pages, for the engines, which pass over them."""

import zlib
from typing import Any, BinaryIO

# A page's header is a struct in Thrift's compact protocol. Its fields, and Thrift's types:
_STORED_SIZE, _CHECKSUM = 3, 4
_BOOLEANS, _INTEGERS, _BINARY, _STRUCT = (1, 2), (4, 5, 6), 8, 12


def has_checksums(file: BinaryIO, chunk: Any) -> bool:
    """Whether a column chunk's first page has one. Raises ValueError."""
    file.seek(_start_of(chunk))
    return _CHECKSUM in _integers_of_struct(file)


def check_pages(file: BinaryIO, chunk: Any) -> None:
    """Raises ValueError if a page of the column chunk is damaged."""
    end = file.seek(_start_of(chunk)) + chunk.total_compressed_size
    while file.tell() < end:
        header = _integers_of_struct(file)
        if not 0 <= (size := header.get(_STORED_SIZE, -1)) <= end - file.tell():
            raise ValueError("a page does not end within its column chunk")
        found = zlib.crc32(file.read(size))
        if found != header.get(_CHECKSUM, found) & 0xFFFF_FFFF:
            raise ValueError("a page's checksum is wrong")


def _start_of(chunk: Any) -> int:
    return int(min(filter(None, (chunk.dictionary_page_offset, chunk.data_page_offset))))


def _integers_of_struct(file: BinaryIO, depth: int = 0) -> dict[int, int]:
    """Reads a whole struct, and gives those of its fields that are integers, by their ids."""
    found, field = {}, 0
    while head := _byte(file):
        step, kind = divmod(head, 16)
        field = field + step if step else _signed(file)
        if kind in _INTEGERS:
            found[field] = _signed(file)
        elif kind == _BINARY:
            file.seek(_unsigned(file), 1)
        elif kind == _STRUCT and depth < 4:
            _integers_of_struct(file, depth + 1)
        elif kind not in _BOOLEANS:
            raise ValueError("a page's header has an unknown field")
    return found


def _signed(file: BinaryIO) -> int:
    number = _unsigned(file)
    return (number >> 1) ^ -(number & 1)


def _unsigned(file: BinaryIO) -> int:
    number = 0
    for shift in range(0, 42, 7):
        number |= ((byte := _byte(file)) & 127) << shift
        if byte < 128:
            return number
    raise ValueError("a page's header has too long a number")


def _byte(file: BinaryIO) -> int:
    if not (data := file.read(1)):
        raise ValueError("the file ends in a page's header")
    return data[0]
