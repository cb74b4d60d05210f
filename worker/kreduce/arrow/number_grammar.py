"""What a number is, as people write it. Python's `re` and pyarrow both take these patterns.

It loads no pyarrow, since a job that reads CSV as rows does without.
"""

import re

MARKS = ".", ","  # the two ways to read a column

# The minus sign, spaces that do not break, the Swiss apostrophe, and full-width digits and marks.
LOOKALIKES = {0x2212: "-", 0xA0: " ", 0x202F: " ", 0x2009: " ", 0x2019: "'"}
LOOKALIKES |= {0xFEE0 + ord(plain): plain for plain in "0123456789.,-"}
# Each with its replacement: for `+5`, and for `(5)` and `5-`.
SIGNS = (r"^\+([\d.,])", r"\1"), (r"^\(([\d.,' ]+)\)$|^([\d.,' ]+)-$", r"-\1\2")
FIRST_DIGIT = r"^-?[.,]?\d"


def separators(mark: str) -> str:
    """The pattern of a separator of thousands, beside that decimal mark."""
    return "[,' ]" if mark == "." else "[.' ]"


def pattern(mark: str) -> str:
    """That of a number with a plain sign. It leaves it to the parser to demand a digit."""
    lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if mark == "." else ""
    whole = rf"[1-9]\d{{0,2}}({separators(mark)}\d{{3}})+{lakhs}|\d*"
    return rf"^-?({whole})([{mark}]\d*)?([eE][-+]?\d+)?$"


def plain_number(cell: str, mark: str) -> str | None:
    """One cell with a decimal point and no separators of thousands, if it is a number."""
    cell = cell.translate(LOOKALIKES).strip()
    for sign, plain in SIGNS:
        cell = re.sub(sign, plain, cell)
    if not (re.match(FIRST_DIGIT, cell) and re.match(pattern(mark), cell, re.ASCII)):
        return None
    return re.sub(separators(mark), "", cell).replace(",", ".")
