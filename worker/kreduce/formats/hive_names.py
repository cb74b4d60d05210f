"""How Hive spells a column and its value as the name of a folder: `year=2024`."""

import re
from contextlib import suppress
from urllib.parse import unquote

_NULL = "__HIVE_DEFAULT_PARTITION__"
_SPECIAL = re.compile(r"""[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]""")  # those that Hive escapes


def folder_name(column: str, value: str | None) -> str:
    return f"{_escape(column)}={_NULL if value is None else _escape(value)}"


def parse_folder(name: str) -> tuple[str, str | None] | None:
    """The column and its value, or None for a folder of another kind."""
    column, equals, value = name.partition("=")
    if not (column and equals):
        return None
    return _unescape(column), None if value == _NULL else _unescape(value)


def _escape(text: str) -> str:
    return _SPECIAL.sub(lambda found: f"%{ord(found[0]):02X}", text)


def _unescape(text: str) -> str:
    with suppress(UnicodeError):
        return unquote(text, errors="strict")
    return text  # such as 50%de, which no writer escaped
