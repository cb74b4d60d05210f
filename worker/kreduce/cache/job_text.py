"""Digests of the job's own source, as far as a stage can reach it."""

from typing import NamedTuple

from kreduce.cache.notes import digest
from kreduce.model.spec import Spec
from kreduce.plan.file import OWN_CODE
from kreduce.program.loading import CodeVersion
from kreduce.program.model import Code, Function, Program
from kreduce.program.reach.follow import Reach
from kreduce.program.reach.libraries import imports_unknown_package


class StageText(NamedTuple):
    facts: dict[str, bytes]
    may_read_counters: bool
    may_read_side: bool


class JobText:
    def __init__(self, spec: Spec, program: Program, code: CodeVersion) -> None:
        assert code.modules
        assert code.packages
        self._sources = code.sources(spec)
        self._labels = {"": OWN_CODE}  # by module
        for name, module in code.modules.modules.items():
            is_package = module.path.endswith(b"/__init__.py")
            self._labels[name] = name.replace(".", "/") + ("/__init__.py" if is_package else ".py")
        self._reach = Reach(self._sources, program.code_by_role(), program.plain_methods)
        self._has_unknown_package = imports_unknown_package(self._sources, code.packages.imported)

    def of(self, given: list[Code]) -> StageText:
        """The digests for a stage that calls these functions and commands."""
        functions = [each for each in given if callable(each)]
        reached = self._reach.of(functions)
        facts = {
            "the command": digest(*(each for each in given if isinstance(each, str))),
            "the choice of functions": digest(*map(_name_of, functions)),
        }
        for name, source in self._sources.items():
            facts[self._labels[name]] = digest(reached.texts.get(name, source))
        is_unsure = not reached.is_sure or self._has_unknown_package
        mentions = reached.mentions
        return StageText(
            facts, is_unsure or "counters" in mentions, is_unsure or "side" in mentions
        )


def _name_of(function: Function) -> str:
    return getattr(function, "__qualname__", type(function).__name__)
