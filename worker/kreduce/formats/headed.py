"""What the formats with a header row share in writing: `csv` and `xlsx`.

A column may first show in a part's last row. So the rows wait in a local file, each with the
columns known by then, and the header is written at the end.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.names import recased
from kreduce.formats.interface import FileFormat
from kreduce.formats.json_text import as_json
from kreduce.model.reasons import Reason, TaskError

Names = tuple[str, ...]
_Cell = TypeVar("_Cell")


@dataclass(frozen=True)
class Header:
    names: Names
    has_rows: bool = field(compare=False, default=True)


class HeadedFormat(FileFormat):
    has_one_schema = True

    def common_columns(self, parts: Sequence[Header]) -> Header:
        """A table with no rows gives its columns only to an output that has no rows."""
        full = [part for part in parts if part.has_rows] or parts
        return Header(_all_names(full) or ("key", "value"))

    def fitted_columns(self, own: Header, old: Sequence[Header], by: Sequence[str]) -> Header:
        for each in old:
            if set(each.names).isdisjoint(recased(own.names, each.names)):
                raise MisfitError(
                    f"a part begins with {','.join(each.names)!r:.60}, which names none of their"
                    " columns: it has no header, or another delimiter, or is another table"
                )
        names = tuple(name for name in _all_names(old) if name not in by)
        check_letter_case(own.names, names)
        return Header(_all_names([Header(names), own]))


def check_letter_case(own: Sequence[str], old: Sequence[str]) -> None:
    """Some readers would take two such names for one column, and others for two."""
    for name, known in zip(own, recased(own, old), strict=True):
        if name != known:
            raise MisfitError(f"{name!r:.60} is spelled {known!r:.60} there")


def _all_names(parts: Iterable[Header]) -> Names:
    return tuple(dict.fromkeys(name for part in parts for name in part.names))


class GrowingHeader:
    """A part's columns, in the order in which they first show."""

    def __init__(self, schema: Any) -> None:
        self._is_declared = schema is not None
        self.names: Names = () if schema is None else tuple(schema.names)
        self._of_empty_table: Names = ()
        self._checked: tuple[Any, ...] = ()

    def checked(self, keys: Iterable[Any]) -> Names:
        """The names of a row's or a table's columns. It does not add them."""
        if (given := tuple(keys)) == self._checked:
            return self._checked
        names = tuple(map(str, given))
        if len(set(names)) < len(names):
            raise cannot_write("two columns have one name: give each its own")
        for name in names:
            encoded(name)
            if self._is_declared and name not in self.names:
                raise cannot_write(f"the column {name!r:.80} is not in the schema: declare it too")
        self._checked = names
        return names

    def add(self, names: Names, has_rows: bool) -> None:
        if not has_rows:
            self._of_empty_table = self._of_empty_table or names
        elif names != self.names:
            self.names = _all_names([Header(self.names), Header(names)])

    def in_order(self, names: Names, cells: Sequence[_Cell], empty: _Cell) -> Sequence[_Cell]:
        """A row with a cell for each column so far."""
        if names == self.names:
            return cells
        by_name = dict(zip(names, cells, strict=True))
        return [by_name.get(name, empty) for name in self.names]

    def final(self, has_rows: bool) -> Names:
        if has_rows and not "".join(self.names).strip():
            raise cannot_write("none has a column with a name: yield None, row with some")
        return self.names or self._of_empty_table


def as_cell_text(value: Any) -> str:
    """A value as in JSON Lines, but a string has no quotes."""
    if isinstance(value, str):
        return str.__str__(value)
    text = as_json(value, keep_nan=True)
    # Such as a date or base64. Few of those have an escape.
    return _unquoted(text) if text.startswith(b'"') else text.decode()


def _unquoted(text: bytes) -> str:
    import json

    return str(json.loads(text)) if b"\\" in text else text[1:-1].decode()


def encoded(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        near = text[max(0, error.start - 20) : error.end]
        raise cannot_write(
            f"the string {near!a:.80} has half a surrogate pair, and is no UTF-8: mend it with"
            ' .encode(errors="replace").decode(), or write jsonl'
        ) from None


def cannot_write(problem: str) -> TaskError:
    return TaskError(Reason.JOB_ERROR, f"cannot write the rows, since {problem}")
