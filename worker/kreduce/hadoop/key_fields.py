"""Hadoop's partitioners and its comparator, with their `-k` options."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from kreduce.hadoop import jobconf
from kreduce.hadoop.jobconf import JobConf, class_name, invalid

_POSITIONS = re.compile(r"-k([1-9]\d*)(?:\.([1-9]\d*))?([nr]*)(?:,(\d+)(?:\.(\d+))?([nr]*))?")
_NUMBER = re.compile(rb" *(-?)0*(\d*)(?:\.(\d*))?")
_COMPLEMENT = bytes(range(255, -1, -1))


class Range(NamedTuple):
    """A part of a key, as in sort(1). Places count from 1, and a last one of 0 is the end."""

    first_field: int = 1
    first_byte: int = 1
    last_field: int = 0
    last_byte: int = 0
    flags: str = ""

    def cut(self, key: bytes, separator: bytes) -> bytes:
        fields = key.split(separator, max(self.first_field, self.last_field))
        if len(fields) < self.first_field:
            return b""
        start = _offset(fields, self.first_field, separator) + self.first_byte - 1
        if not 0 < self.last_field <= len(fields):
            return key[start:]
        length = self.last_byte or len(fields[self.last_field - 1])
        return key[start : _offset(fields, self.last_field, separator) + length]


def sort_key(conf: JobConf) -> Callable[[bytes], tuple[Any, ...]] | None:
    """Gives a key the tuple that kreduce sorts as the comparator would. The key is its last."""
    ranges = _ranges(conf, jobconf.COMPARATOR_OPTIONS) if conf.get(jobconf.COMPARATOR) else []
    if not ranges:
        return None
    separator = conf.separator(jobconf.KEY_SEPARATOR)

    def ordered(key: bytes) -> tuple[Any, ...]:
        return *[_in_order(each.cut(key, separator), each.flags) for each in ranges], key

    return ordered


def key_hash(conf: JobConf) -> Callable[[bytes], int]:
    """The number whose remainder is a key's partition in Hadoop."""
    if class_name(conf.get(jobconf.PARTITIONER)) != "KeyFieldBasedPartitioner":
        return lambda key: _java_hash(1, memoryview(key).cast("b"))
    if (count := conf.number("num.key.fields.for.partition")) is not None:
        ranges = [Range(last_field=count)] if count else []
    else:
        ranges = _ranges(conf, jobconf.PARTITIONER_OPTIONS)
    separator = conf.separator(jobconf.KEY_SEPARATOR)

    def of_string(key: bytes) -> int:
        return _java_hash(
            0, memoryview(key.decode(errors="replace").encode("utf-16")).cast("H")[1:]
        )

    def of_ranges(key: bytes) -> int:
        chosen = b"".join([each.cut(key, separator) for each in ranges])
        return _java_hash(0, memoryview(chosen).cast("b"))

    return of_ranges if ranges else of_string


def _java_hash(total: int, units: memoryview) -> int:
    for unit in units:
        total = (31 * total + unit) & 0x7FFFFFFF
    return total


def _offset(fields: list[bytes], field: int, separator: bytes) -> int:
    return sum(map(len, fields[: field - 1])) + (field - 1) * len(separator)


def _ranges(conf: JobConf, name: str) -> list[Range]:
    ranges, shared = [], ""
    for word in re.sub(r"-k\s+", "-k", conf.get(name)).split():
        if word in ("-n", "-r", "-nr"):
            shared += word
        elif found := _POSITIONS.fullmatch(word):
            field, byte, flags, last_field, last_byte, more_flags = found.groups("")
            places = int(field), int(byte or 1), int(last_field or 0), int(last_byte or 0)
            ranges.append(Range(*places, flags + more_flags))
        elif word.startswith("-"):  # Hadoop passes over any other word
            raise invalid(f"{name} cannot have {word}: use -n, -r, -nr and -kF[.C][nr][,F[.C][nr]]")
    if shared and not ranges:
        ranges = [Range()]
    return [each._replace(flags=each.flags or shared) for each in ranges]


def _in_order(part: bytes, flags: str) -> object:
    if "n" not in flags:
        return _descending(part) if "r" in flags else part
    found = _NUMBER.match(part)
    assert found  # all of it is optional: what is no number counts as 0
    minus, whole, fraction = found.groups(b"")
    digits = whole + fraction.rstrip(b"0")  # not a float, which would round long numbers
    if not digits:
        return 0, 0, b""
    if bool(minus) != ("r" in flags):
        return -1, -len(whole), _descending(digits)
    return 1, len(whole), digits


def _descending(part: bytes) -> bytes:
    """The end mark is the highest, so that a prefix comes after the longer part."""
    return part.translate(_COMPLEMENT).replace(b"\xff", b"\xff\x00") + b"\xff\xff"
