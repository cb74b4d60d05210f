"""Column names match whatever their letter case, unless one side has two that differ only so."""

from collections import Counter
from collections.abc import Collection, Iterable


def recased(names: Iterable[str], known: Collection[str]) -> list[str]:
    """The names, each in the letter case that it has among the `known` ones."""
    names = list(names)
    if not known or set(names).issubset(known):
        return names
    cases: dict[str, str | None] = {}
    for name in known:
        cases[name.casefold()] = None if name.casefold() in cases else name
    uses = Counter(map(str.casefold, names))
    return [(uses[n.casefold()] == 1 and cases.get(n.casefold())) or n for n in names]


def common_names(tables: Iterable[Iterable[str]]) -> list[str]:
    """The names of all these tables, each in the letter case of the first that has it."""
    known: dict[str, None] = {}
    for names in tables:
        known |= dict.fromkeys(recased(names, known))
    return list(known)
