"""Column names match whatever their letter case, unless one side has two that differ only so."""

from collections import Counter
from collections.abc import Collection, Iterable


def respelled(names: Iterable[str], known: Collection[str]) -> list[str]:
    """The names, each in the spelling that it has among the `known` ones."""
    names = list(names)
    if not known or set(names).issubset(known):
        return names
    spellings: dict[str, str | None] = {}
    for name in known:
        spellings[name.casefold()] = None if name.casefold() in spellings else name
    uses = Counter(map(str.casefold, names))
    return [(uses[n.casefold()] == 1 and spellings.get(n.casefold())) or n for n in names]


def common_spellings(tables: Iterable[Iterable[str]]) -> list[str]:
    """The names of all these tables, each as the first that has it spells it."""
    known: dict[str, None] = {}
    for names in tables:
        known |= dict.fromkeys(respelled(names, known))
    return list(known)
