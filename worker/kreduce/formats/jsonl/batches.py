"""JSON Lines as batches. pyarrow parses each block that has only the types that were seen before.

Left to itself it would take strings for timestamps, round large integers, and accept lines that
are not JSON Lines. So Python's parser finds the types, and takes every block that is in doubt.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json

from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.nesting import children_of, fields_of
from kreduce.arrow.types import is_text, unify
from kreduce.core import split_lines
from kreduce.formats.jsonl import array as json_array
from kreduce.formats.jsonl import lines as json_lines
from kreduce.formats.row_batches import as_batches
from kreduce.formats.source import Batch, Source
from kreduce.formats.text import BLOCK_SIZE, read_blocks

_FIRST_LINES = 20  # from which a task's first block gets its types
_SHORT_DECIMAL = pa.decimal128(38, 18)  # holds any number that is not long
_LONG_NUMBER = re.compile(r"[0-9](?:[0-9.]{18}|[eE][-+]?[0-9]+\s*[,}\"])")
_PLAIN = {dtype.id for dtype in (pa.null(), pa.bool_(), pa.int64(), pa.float64(), pa.string())}


class JsonReader:
    """Reads one task's files, and learns their types as it goes. `columns` limits what it reads."""

    def __init__(self, columns: Collection[str] | None, schema: Any = None) -> None:
        self._columns = columns
        self._decimals = {f.name: f.type for f in schema or () if pa.types.is_decimal(f.type)}
        self._as_text = {f.name for f in schema or () if is_text(f.type)} | self._decimals.keys()
        self._dtype: Any = None

    def read(self, source: Source) -> Iterator[Batch]:
        source = replace(source, parse_float=_WrittenFloat) if self._as_text else source
        if json_array.is_array(source):
            for rows in json_array.read_rows(source, BLOCK_SIZE):
                yield from self.convert(source, rows)
            return
        is_first = source.piece.start == 0
        for block in read_blocks(source):
            text = block.values[0]
            if is_first or self._dtype is None:
                self._look_at_head(source, block, is_first)
                is_first = False
            if (batch := self._parse_natively(source, text)) is not None:
                yield block._replace(values=[batch])
            else:
                lines = block._replace(values=split_lines(text))
                yield from self.convert(source, json_lines.parse_lines(source, lines, rows=True))

    def convert(self, source: Source, rows: Batch) -> Iterator[Batch]:
        for row in rows.values if self._as_text else ():
            _numbers_as_text(row, self._as_text)
        if (wanted := self._columns) is not None:
            narrow = [{name: row[name] for name in wanted if name in row} for row in rows.values]
            rows = rows._replace(values=narrow)
        for batch in as_batches(source, rows, may_differ=True):
            own = pa.struct(batch.values[0].schema)
            known, self._dtype = self._dtype or own, own
            with suppress(MisfitError):
                self._dtype = unify(known, own)
            yield batch

    def _look_at_head(self, source: Source, block: Batch, is_first: bool) -> None:
        head = block._replace(values=block.values[0].split("\n", _FIRST_LINES)[:-1])
        if is_first:
            json_lines.check_beginning(head)
        if self._dtype is None:
            quiet = replace(source, skip=lambda error, record: None)  # they are read again
            list(self.convert(quiet, json_lines.parse_lines(quiet, head, rows=True)))

    def _parse_natively(self, source: Source, text: str) -> Any:
        """The batch as pyarrow parses it, or None unless Python's parser surely agrees."""
        folders = [column.name for column in source.folder_columns]
        if self._dtype is None or any(f'"{name}"' in text for name in folders):
            return None
        types = dict.fromkeys(self._columns or (), pa.null()) | {
            f.name: f.type for f in self._dtype
        }
        is_sound = _has_plain_types(pa.struct(list(types.items())))
        if self._decimals and not _LONG_NUMBER.search(text):
            types |= {name: _SHORT_DECIMAL for name in self._decimals if name in types}
        schema = pa.schema([each for each in types.items() if each[0] not in folders])
        lines = text.count("\n")
        # No JSON value has "}{" in it, so here each line holds whole objects.
        is_plain = text[0] == "{" and text[-2] == "}" and text.count("}\n{") == lines - 1
        if not (is_plain and is_sound and len(schema)):
            return None
        others = "error"
        if self._columns is not None:  # "ignore" would also drop the new fields of a nested object
            others = "infer" if "struct<" in str(schema.types) else "ignore"
        data = text.encode()
        try:
            table = json.read_json(
                pa.BufferReader(data),
                json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=others),
            ).select(schema.names)
            table.validate(full=True)
        except pa.ArrowException:
            return None
        if len(table) != lines or table.schema != schema:
            return None
        batch = table.combine_chunks().to_batches()[0]
        return None if any(map(_may_be_rounded, batch.columns)) else batch


def _has_plain_types(dtype: Any) -> bool:
    if isinstance(dtype, pa.StructType | pa.ListType):
        return all(_has_plain_types(field.type) for field in fields_of(dtype))
    return dtype.id in _PLAIN


def _may_be_rounded(array: Any) -> bool:
    if array.type.num_fields:
        return any(map(_may_be_rounded, children_of(array)))
    return array.type == pa.float64() and (pc.max(pc.abs(array)).as_py() or 0) >= 2**53


class _WrittenFloat(float):
    """A number with all the digits that the file has, for a declared decimal or string."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


def _numbers_as_text(row: dict[str, Any], columns: Collection[str]) -> None:
    for name in columns:
        if isinstance(value := row.get(name), _WrittenFloat):
            row[name] = value.text
        elif type(value) in (int, float):
            row[name] = str(value)
