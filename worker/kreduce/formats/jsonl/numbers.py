"""JSON's numbers with all their digits, for columns that are declared as decimals or strings."""

from collections.abc import Collection
from typing import Any, Self


class WrittenFloat(float):
    """With the digits that the file has."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


def numbers_as_text(row: dict[str, Any], columns: Collection[str]) -> None:
    for name in columns:
        if isinstance(value := row.get(name), WrittenFloat):
            row[name] = value.text
        elif type(value) in (int, float):
            row[name] = str(value)
