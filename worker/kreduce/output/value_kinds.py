"""Compares the columns of new and old parts whose files declare no types, by their first rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa

from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.nesting import fields_of, is_list
from kreduce.arrow.types import is_number, is_text
from kreduce.formats.interface import FileFormat, TableRequest
from kreduce.formats.source import Piece, Source
from kreduce.model.reasons import TaskError
from kreduce.model.spec import InputSpec
from kreduce.output.part_schemas import open_content
from kreduce.storage import Entry, storage_at

_SAMPLED_PARTS = 4
_SAMPLED_BYTES = 64 << 10  # of each
_Parts = Sequence[tuple[Entry, str | None]]  # each with its compression


def check_kinds(format: FileFormat, own: _Parts, old: _Parts, advance: Callable[[], None]) -> None:
    """Raises MisfitError for a column that has no kind of value in common with the old parts."""
    known = _sampled_kinds(format, old, advance)
    for column, kinds in _sampled_kinds(format, own, advance).items():
        if kinds.isdisjoint(there := known.get(column, kinds)):
            has, had = (" and ".join(sorted(each)) for each in (kinds, there))
            raise MisfitError(f"the column {column!r:.80} holds {has} in this job, and {had} there")


def _sampled_kinds(
    format: FileFormat, parts: _Parts, advance: Callable[[], None]
) -> dict[str, set[str]]:
    """The kinds of value in each column and nested field, in parts from the first to the last."""
    parts = [each for each in parts if each[0].size]
    chosen = {(len(parts) - 1) * n // (_SAMPLED_PARTS - 1) for n in range(_SAMPLED_PARTS)}
    found: dict[str, set[str]] = {}
    for entry, codec in (parts[at] for at in sorted(chosen) if parts):
        advance()
        for field in _first_columns(format, entry, codec):
            for column, kind in _kinds(field.name, field.type):
                found.setdefault(column, set()).add(kind)
    return found


def _first_columns(format: FileFormat, entry: Entry, codec: str | None) -> list[Any]:
    """As a job would read them. A part that is no table, such as one of bare values, has none."""
    piece = Piece(entry.name, entry.size, entry.version, 0, entry.size)
    read_range = partial(storage_at(entry.path).read, entry.path)
    with suppress(TaskError), open_content(entry, format, codec) as file:
        source = Source(piece, file, InputSpec(), lambda error, record: None, read_range)
        found = format.columns(source, TableRequest(None, None, _SAMPLED_BYTES)).columns
        return [f for each in found for f in each.dtype if f.name not in each.all_null]
    return []


def _kinds(column: str, dtype: Any) -> Iterator[tuple[str, str]]:
    if isinstance(dtype, pa.StructType | pa.MapType):
        yield column, "objects"
        for field in dtype if isinstance(dtype, pa.StructType) else ():
            yield from _kinds(f"{column}.{field.name}", field.type)
    elif is_list(dtype):
        yield column, "lists"
        yield from _kinds(f"{column}[]", fields_of(dtype)[0].type)
    elif pa.types.is_boolean(dtype):
        yield column, "bools"
    elif is_number(dtype):
        yield column, "numbers"
    elif is_text(dtype):
        yield column, "text"
    elif pa.types.is_temporal(dtype):
        yield column, "dates or times"
