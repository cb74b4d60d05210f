"""The cells of a row that sums up a table: its label, and its amounts."""

import math
import re
from decimal import Decimal

from kreduce.arrow.number_grammar import plain_number
from kreduce.formats.csv.top import kind_of_data

_WORDS = (
    r"\w*totale?s?|totaal|totalt|sum|\w*summ[ae]|som|somme|suma|soma|\w*gesamt\w*|^all$|overall"
    r"|ergebnis|razem|celkem|toplam|yhteensä|összesen|i alt|итого|всего"
)
_UNSPACED_WORDS = "合計|合计|総計|總計|总计|합계"
_LABEL = re.compile(rf"\b({_WORDS})\b|{_UNSPACED_WORDS}", re.IGNORECASE)
_ONLY_LABEL = re.compile(
    rf"(grand |overall )?({_WORDS}|{_UNSPACED_WORDS})( g[eé]n[eé]rale?| geral)? ?[:.]?",
    re.IGNORECASE,
)
_STATISTIC = re.compile(
    r"(average|avg|mean|median|count|min(imum)?|max(imum)?|st(d|andard)?\.? ?dev(iation)?|std"
    r"|durchschnitt|mittelwert|anzahl|moyenne|promedio|m[eé]dia|gemiddelde?|среднее|平均) ?[:.]?",
    re.IGNORECASE,
)
_LABEL_WORDS = 4

# Patterns for pyarrow too, whose word borders know only ASCII.
LABEL_HINT = f"{_WORDS}|{_UNSPACED_WORDS}".replace(r"\w*", "")  # any label has it
UNIT = r"\s?[$€£%]\s?"


def first_words(cells: list[str]) -> str:
    """The first cell that is no number, date or the like."""
    return next((text for text in map(str.strip, cells) if text and not kind_of_data(text)), "")


def has_label(cells: list[str]) -> bool:
    """As `Total 2025` has, and also `Total Recall`."""
    words = first_words(cells)
    return len(words.split()) <= _LABEL_WORDS and bool(_LABEL.search(words[:60]))


def has_only_label(cells: list[str]) -> bool:
    return bool(_ONLY_LABEL.fullmatch(first_words(cells)[:60]))


def is_statistic(cells: list[str]) -> bool:
    """Whether it is a row such as `Average,6`, with no other words."""
    words = (text for text in map(str.strip, cells) if text and not kind_of_data(text))
    return bool(_STATISTIC.fullmatch(next(words, "")[:60])) and not any(words)


def amount(cell: str, mark: str) -> Decimal | None:
    """The number in a cell such as `$1,200` or `40%`, unless it is zero."""
    plain = plain_number(re.sub(UNIT, "", cell), mark)
    return Decimal(plain) if plain and 0 < abs(float(plain)) < math.inf else None
