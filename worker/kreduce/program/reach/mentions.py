"""The names that a piece of code uses."""

import ast
import dis
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType

# With any of these, code can get at a function without naming it.
_INDIRECT_BUILTINS = {"globals", "vars", "locals", "eval", "exec", "getattr", "__import__"}
_INDIRECT_WORDS = {
    *("modules", "import_module", "attrgetter", "methodcaller", "inspect", "gc", "pkgutil"),
    *("__dict__", "__globals__", "__getattribute__", "__subclasses__", "f_globals", "builtins"),
    *("dill", "joblib", "shelve", "torch", "pydoc", "runpy", "timeit", "kreduce_job"),
}


@dataclass
class Mentions:
    names: set[str] = field(default_factory=set)  # global ones, and the modules that it imports
    attributes: set[str] = field(default_factory=set)
    whole: set[str] = field(default_factory=set)  # used as a value, and not for an attribute
    counted: set[str | None] = field(default_factory=set)  # None stands for a name that is computed

    def __contains__(self, word: str) -> bool:
        return word in self.names or word in self.attributes

    def add(self, other: "Mentions") -> None:
        self.names |= other.names
        self.attributes |= other.attributes
        self.whole |= other.whole
        self.counted |= other.counted

    def may_reach_anything(self, own_modules: set[str]) -> bool:
        words = self.names | self.attributes
        return bool(
            self.names & _INDIRECT_BUILTINS
            or words & _INDIRECT_WORDS
            or any("pickle" in word for word in words)
            or self.whole & own_modules  # whoever is handed a module can call all that it has
        )


def mentions_in(*statements: ast.stmt) -> Mentions:
    """It asks the compiler, which knows a local variable from a global of the same name."""
    found, tree = Mentions(), ast.fix_missing_locations(ast.Module([*statements], []))
    unread = [compile(tree, "", "exec", dont_inherit=True)]
    while unread:
        code = unread.pop()
        unread += [each for each in code.co_consts if isinstance(each, CodeType)]
        for instruction in dis.get_instructions(code):
            if re.fullmatch("LOAD_(NAME|.*GLOBALS?)|IMPORT_NAME", instruction.opname):
                found.names.update(instruction.argval.split("."))
            elif re.fullmatch("LOAD_(METHOD|.*ATTR)|IMPORT_FROM", instruction.opname):
                found.attributes.add(instruction.argval)
    owners = {node.value for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            found.names.update(re.findall(r"@(\w+)", node.value))  # as in pandas' query()
        elif isinstance(node, ast.Name | ast.Attribute) and node not in owners:
            found.whole.add(last_name(node))
    found.counted = set(_counted_names(tree))
    return found


def _counted_names(tree: ast.AST) -> Iterator[str | None]:
    """Anything that is called `count` may be kreduce's."""
    called = set()
    for node in ast.walk(tree):  # which gives a call before its parts
        match node:
            case ast.Call(function, [ast.Constant(str(name)), *_]) if (
                last_name(function) == "count"
            ):
                called.add(function)
                yield name
            case ast.Attribute(attr="count") if node not in called:
                yield None
            case ast.alias("count", str()):
                yield None
            case ast.Call(function, arguments):
                if any(isinstance(n, ast.Name) and n.id == "count" for n in (function, *arguments)):
                    yield None


def last_name(node: ast.AST) -> str:
    """The last name in `a` or `a.b.c`. Any other expression has none."""
    if isinstance(node, ast.Attribute):
        return node.attr if last_name(node.value) else ""
    return node.id if isinstance(node, ast.Name) else ""
