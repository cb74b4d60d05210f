"""Cuts a module into its plain functions, and the rest, which may act when it is imported."""

import ast
import copy
import re
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from kreduce.program.reach.mentions import Mentions, last_name, mentions_in

STEPS = {"Input", "Step", "TableStep", "Repeat", "MRStep"}
HARMLESS_DECORATORS = {"cache", "lru_cache", "staticmethod", "classmethod", "dataclass"}


@dataclass(eq=False)
class PlainFunction:
    """Defining it does nothing else, so it matters only to code that gets hold of it.

    A name that is imported from the standard library counts as one.
    """

    name: str
    line: int
    text: str  # with its place in the module, and without comments or line numbers
    mentions: Mentions
    is_attribute: bool  # whether `something.name` may mean it
    owner: str = ""  # a class whose objects may call it with no mention, as `len` does


class Outline:
    def __init__(
        self, tree: ast.Module, is_imported: bool, known: set[str], plain_methods: Collection[str]
    ) -> None:
        """`known` are those of STEPS and HARMLESS_DECORATORS that the job has not redefined."""
        self.functions: list[PlainFunction] = []
        self.aliases: list[tuple[str, Mentions]] = []  # a second name, and what it stands for
        self._is_imported = is_imported
        self._known = known
        self._plain_methods = plain_methods
        self._lambdas = 0
        rest = self._cut(tree.body)
        self.text = ast.dump(ast.Module(rest, []))
        self.mentions = self._mentions(*(each for each in rest if not self._is_alias(each)))

    def _cut(
        self, body: list[ast.stmt], owner: ast.ClassDef | None = None, place: int = 0
    ) -> list[ast.stmt]:
        rest: list[ast.stmt] = []
        for node in body:
            if isinstance(node, ast.FunctionDef) and self._is_plain(node, owner):
                text = f"{place} {len(rest)} {owner and owner.name} {ast.dump(node)}"
                function = PlainFunction(
                    node.name, node.lineno, text, self._mentions(node), self._is_imported
                )
                if owner:
                    function.is_attribute = True
                    function.owner = owner.name if self._is_plain_class(owner) else ""
                    function.mentions.names.add(function.owner)
                self.functions.append(function)
                continue
            if not owner and (imports := _standard_imports(node)):
                # Mending a function often takes one, and it does nothing for the other stages.
                for name, mentions, text in imports:
                    text = f"{len(rest)} {text}"
                    self.functions.append(PlainFunction(name, 0, text, mentions, self._is_imported))
                continue
            if isinstance(node, ast.ClassDef) and not owner:
                node.body = self._cut(node.body, node, len(rest)) or [ast.Pass()]
            elif isinstance(node, ast.Assign | ast.AnnAssign) and not owner:
                self._cut_lambdas(node)
            rest.append(node)
        return rest

    def _cut_lambdas(self, statement: ast.stmt) -> None:
        def cut(node: ast.expr) -> ast.expr:
            if not isinstance(node, ast.Lambda) or _calls(node.args):
                return node
            self._lambdas += 1
            text, mentions = f"{self._lambdas} {ast.dump(node)}", self._mentions(ast.Expr(node))
            self.functions.append(PlainFunction("<lambda>", node.lineno, text, mentions, False))
            return ast.Constant(f"lambda {self._lambdas}")

        for call in self._step_calls(statement):
            _replace_arguments(call, cut)

    def _is_plain(self, node: ast.FunctionDef, owner: ast.ClassDef | None) -> bool:
        if _calls(node.args, node.returns) or not self._is_harmless(node):
            return False
        if owner is None:
            return not node.name.startswith("__")  # Python calls a module's __getattr__ itself
        return self._is_plain_class(owner) or f"{owner.name}.{node.name}" in self._plain_methods

    def _is_plain_class(self, node: ast.ClassDef) -> bool:
        return not (node.bases or node.keywords) and self._is_harmless(node)

    def _is_harmless(self, node: ast.FunctionDef | ast.ClassDef) -> bool:
        return all(
            last_name(each.func) in self._known and not _calls(*each.args, *each.keywords)
            if isinstance(each, ast.Call)
            else last_name(each) in self._known
            for each in node.decorator_list
        )

    def _is_alias(self, node: ast.stmt) -> bool:
        """Whether it only gives something another name, which is then noted."""
        found = [(name, mentions) for name, mentions, _ in _imports(node)]
        match node:
            case ast.Assign([ast.Name(name)], value) if last_name(value):
                found = [(name, mentions_in(ast.Expr(value)))]
        self.aliases += found
        return bool(found)

    def _mentions(self, *statements: ast.stmt) -> Mentions:
        """Handing a function to a step does not call it."""
        copies = copy.deepcopy(statements)
        for call in [call for each in copies for call in self._step_calls(each)]:
            _replace_arguments(call, lambda node: ast.Constant(None) if last_name(node) else node)
        return mentions_in(*copies)

    def _step_calls(self, statement: ast.stmt) -> Iterator[ast.Call]:
        for node in ast.walk(statement):
            if isinstance(node, ast.Call) and last_name(node.func) in STEPS & self._known:
                yield node


def _imports(node: ast.stmt) -> Iterator[tuple[str, Mentions, str]]:
    """Each name that the statement binds, what that stands for, and the same as text."""
    if isinstance(node, ast.Import):
        for each in node.names:
            parts = each.name.split(".")
            yield each.asname or parts[0], Mentions({*parts}), f"{each.name} as {each.asname}"
    elif isinstance(node, ast.ImportFrom) and node.names[0].name != "*":
        module = "." * node.level + (node.module or "")
        for each in node.names:
            mentions = Mentions(set(module.split(".")) - {""}, {each.name})
            mentions.counted = {None} if each.name == "count" and each.asname else set()
            yield each.asname or each.name, mentions, f"{module}.{each.name} as {each.asname}"


def _standard_imports(node: ast.stmt) -> list[tuple[str, Mentions, str]]:
    found = list(_imports(node))
    tops = {re.split("[. ]", text)[0] for _, _, text in found}
    return found if tops <= sys.stdlib_module_names - {"__future__"} else []


def _replace_arguments(call: ast.Call, replace: Callable[[ast.expr], ast.expr]) -> None:
    def each(node: ast.expr) -> ast.expr:
        if isinstance(node, ast.List):  # a mapper for each source
            node.elts = list(map(replace, node.elts))
        return replace(node)

    call.args = list(map(each, call.args))
    for keyword in (keyword for keyword in call.keywords if keyword.arg):
        keyword.value = each(keyword.value)


def _calls(*nodes: ast.AST | None) -> bool:
    return any(isinstance(each, ast.Call) for node in nodes if node for each in ast.walk(node))
