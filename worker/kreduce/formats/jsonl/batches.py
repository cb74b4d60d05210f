"""JSON Lines as batches. pyarrow parses each block that has only the types that were seen before.

Left to itself it would take strings for timestamps, round large integers, and accept lines that
are not JSON Lines. So Python's parser finds the types, and takes every block that is in doubt.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json

from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.names import recased
from kreduce.arrow.nesting import children_of, fields_of
from kreduce.arrow.types import is_text, unify
from kreduce.core import split_lines
from kreduce.formats.interface import TableRequest
from kreduce.formats.json_text import as_json
from kreduce.formats.jsonl import array as json_array
from kreduce.formats.jsonl import lines as json_lines
from kreduce.formats.jsonl.wide_objects import make_maps
from kreduce.formats.row_batches import as_batches
from kreduce.formats.source import Batch, Source
from kreduce.formats.text import BLOCK_SIZE, read_blocks

_FIRST_LINES = 20  # from which a task's first block gets its types
_SHORT_DECIMAL = pa.decimal128(38, 18)  # holds any number that is not long
_LONG_NUMBER = re.compile(r"[0-9](?:[0-9.]{18}|[eE][-+]?[0-9]+\s*[,}\"])")
_PLAIN = {dtype.id for dtype in (pa.null(), pa.bool_(), pa.int64(), pa.float64(), pa.string())}


class JsonReader:
    """Reads one task's files, and learns their types as it goes."""

    def __init__(self, request: TableRequest) -> None:
        self._columns, self._planned, schema = (
            request.columns,
            request.planned,
            request.schema or (),
        )
        self._decimals = {f.name: f.type for f in schema if pa.types.is_decimal(f.type)}
        self._texts = {field.name for field in schema if is_text(field.type)}
        self._names = [*(self._columns or ()), *(field.name for field in schema)]
        self._dtype: Any = None
        self._is_recased = False  # then pyarrow would miss columns

    def read(self, source: Source) -> Iterator[Batch]:
        if self._decimals or self._texts:
            source = replace(source, parse_float=_WrittenFloat)
        if json_array.is_array(source):
            for rows in json_array.read_rows(source, BLOCK_SIZE):
                yield from self.convert(source, rows)
            return
        for number, block in enumerate(read_blocks(source)):
            text = block.values[0]
            if not number or self._dtype is None:
                self._look_at_head(source, block, is_first=not (number or source.piece.start))
            if (batch := self._parse_natively(source, text)) is not None:
                yield block._replace(values=[batch])
            else:
                lines = block._replace(values=split_lines(text))
                yield from self.convert(source, json_lines.parse_lines(source, lines, rows=True))

    def convert(self, source: Source, rows: Batch) -> Iterator[Batch]:
        rows = self._with_names_as_asked(rows)
        for row in rows.values if self._texts or self._decimals else ():
            _as_text(row, self._texts, self._decimals)
        if (wanted := self._columns) is not None:
            narrow = [{name: row[name] for name in wanted if name in row} for row in rows.values]
            rows = rows._replace(values=narrow)
        make_maps(rows.values, self._planned)
        for batch in as_batches(source, rows, may_differ=True):
            own = pa.struct(batch.values[0].schema)
            known, self._dtype = self._dtype or own, own
            with suppress(MisfitError):
                self._dtype = unify(known, own)
            yield batch

    def _with_names_as_asked(self, rows: Batch) -> Batch:
        own = list(set().union(*rows.values)) if self._names else []
        names = dict(zip(own, recased(own, set(self._names)), strict=True))
        if list(names.values()) == own:
            return rows
        self._is_recased = True
        return rows._replace(values=[{names[n]: v for n, v in row.items()} for row in rows.values])

    def _look_at_head(self, source: Source, block: Batch, is_first: bool) -> None:
        head = block._replace(values=block.values[0].split("\n", _FIRST_LINES)[:-1])
        if is_first:
            json_lines.check_beginning(head)
        if self._dtype is None or self._names:
            quiet = replace(source, skip=lambda error, record: None)  # they are read again
            list(self.convert(quiet, json_lines.parse_lines(quiet, head, rows=True)))

    def _parse_natively(self, source: Source, text: str) -> Any:
        """The batch as pyarrow parses it, or None unless Python's parser surely agrees."""
        folders = [column.name for column in source.folder_columns]
        if self._dtype is None or self._is_recased or any(f'"{name}"' in text for name in folders):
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


def _as_text(row: dict[str, Any], texts: Collection[str], decimals: Collection[str]) -> None:
    """A declared string takes any value, as JSON. A declared decimal takes every digit."""
    for name in texts:
        if isinstance(value := row.get(name), _WrittenFloat):
            row[name] = value.text
        elif not isinstance(value, str | None):
            row[name] = as_json(value, keep_nan=True).decode()
    for name in decimals:
        if isinstance(value := row.get(name), _WrittenFloat):
            # With no point, which people's spellings could take for another mark.
            sign, digits, exponent = Decimal(value.text).as_tuple()
            row[name] = f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
        elif type(value) in (int, float):
            row[name] = str(value)
