"""How a value stands in a CSV file that kreduce writes."""

import re
from collections.abc import Sequence
from typing import Any

from kreduce.core.foreign import builtin_scalar
from kreduce.formats.headed import as_cell_text

# Besides commas, quotes and line ends: what readers would take for another delimiter, for padding
# or for a comment. pyarrow takes this pattern too.
NEEDS_QUOTES = r'[,"\r\n;|\t]|^[ #]| $|^$'
_needs_quotes = re.compile(NEEDS_QUOTES).search


def cell_of(value: Any) -> str:
    kind = type(value)
    if kind is str:
        return quoted(value) if _needs_quotes(value) else value
    if kind is int or kind is float:
        return repr(value)
    if value is None or (value := builtin_scalar(value)) is None:
        return ""
    return repr(value) if type(value) is float else with_quotes_if_needed(as_cell_text(value))


def with_quotes_if_needed(text: str) -> str:
    return quoted(text) if _needs_quotes(text) else text


def quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def line_of(cells: Sequence[str]) -> str:
    """Readers leave out a row with nothing in it, unless it has quotes."""
    if (cells and cells[0].strip()) or "".join(cells).strip():
        return ",".join(cells) + "\n"
    return ",".join([quoted("".join(cells[:1])), *cells[1:]]) + "\n"
