"""Follows names from a stage's functions, and errs on the side of reaching.

A stage leaves a function out only if the function is plain, nothing that runs at import or that
the stage reaches names it, and another stage does reach it. One that nothing seems to reach may be
called in some way that is not known here, so it counts for all.
"""

import ast
import inspect
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from kreduce.program.reach.mentions import Mentions
from kreduce.program.reach.outline import HARMLESS_DECORATORS, STEPS, Outline, PlainFunction
from kreduce.program.reach.pacing import drop_pacing


class Reached(NamedTuple):
    texts: dict[str, list[str]]  # by module. One that cannot be analysed has none
    mentions: Mentions
    is_sure: bool  # if not, it may reach anything, and nothing was left out


class Reach:
    def __init__(
        self,
        sources: Mapping[str, bytes | str],
        roles: Mapping[str, Collection[object]],
        plain_methods: Collection[str] = (),
    ) -> None:
        """`sources` are by module name, and "" is the job's own code, which nothing imports.

        `roles` holds all steps' functions, by the attribute under which a step has them.
        `plain_methods` are those of a subclass that its base class calls only as a step's.
        """
        trees = {}
        for name, source in sources.items():
            with suppress(SyntaxError, ValueError, RecursionError):
                trees[name] = ast.parse(source)
        nodes = [node for tree in trees.values() for node in ast.walk(tree)]
        known = (STEPS | HARMLESS_DECORATORS) - set(map(_defined_name, nodes))
        drop_pacing(trees.values(), known & STEPS)
        self._outlines: dict[str, Outline] = {}
        for name, tree in trees.items():
            with suppress(SyntaxError, ValueError, RecursionError):
                self._outlines[name] = Outline(tree, bool(name), known, plain_methods)
        self._is_complete = len(self._outlines) == len(sources)
        own = {name.rpartition(".")[2] for name in sources}
        self._own_modules = {
            node.asname or node.name.rpartition(".")[2]
            for node in nodes
            if isinstance(node, ast.alias) and node.name.rpartition(".")[2] in own
        }
        self._functions = {f for outline in self._outlines.values() for f in outline.functions}
        self._roles = {role: self._defining(functions) for role, functions in roles.items()}
        self._reached_by_no_step = (
            self._functions - self._follow(set().union(*self._roles.values()))[0]
        )

    def of(self, functions: Iterable[object]) -> Reached:
        """What a stage with these functions may depend on."""
        reached, mentions = self._follow(self._defining(functions) | self._reached_by_no_step)
        is_sure = self._is_complete and not mentions.may_reach_anything(self._own_modules)
        if not is_sure:
            reached, mentions = self._follow(self._functions)
        texts = {
            name: [outline.text, *(each.text for each in outline.functions if each in reached)]
            for name, outline in self._outlines.items()
        }
        return Reached(texts, mentions, is_sure)

    def _defining(self, callables: Iterable[Any]) -> set[PlainFunction]:
        """What was made in another way, such as a partial, has named its function at import."""
        found = set()
        for each in map(inspect.unwrap, callables):
            name, code = getattr(each, "__name__", None), getattr(each, "__code__", None)
            for function in self._functions:
                is_other_lambda = (
                    name == "<lambda>" and code and code.co_firstlineno != function.line
                )
                if name in (function.name, function.owner) and not is_other_lambda:
                    found.add(function)
        return found

    def _follow(self, start: set[PlainFunction]) -> tuple[set[PlainFunction], Mentions]:
        reached: set[PlainFunction] = set()
        mentions = Mentions()
        aliases = [alias for outline in self._outlines.values() for alias in outline.aliases]
        more = [outline.mentions for outline in self._outlines.values()]
        new = start
        while more or new:
            reached |= new
            for each in (*more, *(function.mentions for function in new)):
                mentions.add(each)
            more = [meant for name, meant in aliases if name in mentions]
            aliases = [alias for alias in aliases if alias[0] not in mentions]
            new = {each for each in self._functions - reached if _is_named(each, mentions)}
            for role in mentions.attributes & self._roles.keys():  # as in `step.mapper(...)`
                new |= self._roles[role] - reached
        return reached, mentions


def _is_named(function: PlainFunction, mentions: Mentions) -> bool:
    if function.owner and function.owner in mentions:
        return True
    return function.name in (mentions if function.is_attribute else mentions.names)


def _defined_name(node: ast.AST) -> str | None:
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.alias(asname=str(name)):
            return name
        case ast.Assign([ast.Name(name)]) if name in STEPS:
            return name
    return None
