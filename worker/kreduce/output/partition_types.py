"""The types of an output's `partition_by` columns, which its `_SUCCESS` notes as a line of JSON.

A folder's name is text: without the note, the postcode "10115" would come back as a number.
An output that jobs keep adding to also has a `Sample` in that line.
"""

from collections.abc import Collection, Iterable, Mapping

import msgspec

from kreduce.output.folder import SUCCESS
from kreduce.storage import is_away, storage_at


class Sample(msgspec.Struct):
    """Spares the next job that adds to an output a look at the columns of each old part."""

    path: str  # of a part that has the columns of all
    files: str  # a digest of the output's files. With any others, the sample tells nothing


class _Note(msgspec.Struct, rename="camel", omit_defaults=True):
    partition_types: dict[str, str] = {}
    sample: Sample | None = None


def common_types(each: Iterable[Mapping[str, Collection[str]]]) -> dict[str, str]:
    """One type for each column, of those that it has in several parts or outputs."""
    found: dict[str, set[str]] = {}
    for types in each:
        for column, names in types.items():
            found.setdefault(column, set()).update(names)
    return {column: _common(names) for column, names in found.items() if names}


def note_of(types: dict[str, str], sample: Sample | None = None) -> bytes:
    return msgspec.json.encode(_Note(types, sample)) + b"\n" if types or sample else b""


def noted_types(folder: str) -> dict[str, str]:
    """None are noted in the output of an earlier release, or of another program."""
    return _read_note(folder).partition_types


def noted_sample(folder: str) -> Sample | None:
    return _read_note(folder).sample


def _read_note(folder: str) -> _Note:
    try:
        return msgspec.json.decode(storage_at(folder).read(f"{folder}/{SUCCESS}"), type=_Note)
    except msgspec.DecodeError:
        return _Note()
    except OSError as error:  # a job may have the right to read its input, and nothing above
        if is_away(error):
            raise
        return _Note()


def _common(names: set[str]) -> str:
    if len(names) == 1 or "string" in names:  # which needs no pyarrow
        return "string" if "string" in names else min(names)
    from kreduce.arrow.folder_types import common_name

    return common_name(names)
