"""Finds the user's own modules and packages that a job imports, without running any of them."""

import ast
import importlib.util
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kreduce.program.kept_modules import OURS, imported_names
from kreduce_client.errors import UsageError


def module_in_package(path: str, code: str) -> tuple[str, str] | None:
    """The folder above a file's package and its module's name, if it has relative imports."""
    levels = [0]
    with suppress(SyntaxError, ValueError):  # whoever loads it will say so
        levels += _import_levels(ast.parse(code))
    if not max(levels):
        return None
    root, names = Path(path).parent, [Path(path).stem]
    while root.name and (len(names) <= max(levels) or (root / "__init__.py").is_file()):
        root, names = root.parent, [root.name, *names]
    if dotted := [name for name in names if "." in name]:
        raise UsageError(f"{path} has relative imports, so {dotted[0]} needs a name without a dot")
    return str(root), ".".join(names)


def _import_levels(node: ast.AST) -> Iterator[int]:
    """The imports' levels, but for those under `try` or `if`: such a file may also be a script."""
    if isinstance(node, ast.ImportFrom):
        yield node.level
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt) and not isinstance(child, ast.Try | ast.If):
            yield from _import_levels(child)


class OwnCode:
    """Follows import statements through the modules that lie in `roots`."""

    def __init__(self, roots: list[str], check_syntax: bool) -> None:
        self.found: dict[str, str] = {}  # the path of each module or package, by its file's name
        self.imports_mrjob = False
        self._roots = roots
        self._check_syntax = check_syntax
        self._seen: set[Path] = set()

    def follow_app(self, app: str) -> None:
        if not (app.isidentifier() and importlib.util.find_spec(f"kreduce_apps.{app}")):
            parts = app.split(".")
            for end in range(len(parts)):
                self._follow_module(parts[: end + 1])

    def follow_source(self, source: bytes | str, path: str, package: str = "") -> None:
        self._seen.add(Path(os.path.abspath(path)))
        if self._check_syntax:
            _check_syntax(source, path)
        for name in imported_names(package, source):
            self._follow_module(name.split("."))

    def _follow_module(self, parts: list[str]) -> None:
        self.imports_mrjob |= parts[:2] in (["mrjob", "job"], ["mrjob", "examples"])
        if not (top := next(self._places_of(parts[0]), None)):
            return
        base = top.parent.joinpath(*parts)
        for file in (base / "__init__.py", base.with_name(f"{base.name}.py")):
            if file.is_file() and file not in self._seen:
                self.found[top.name] = str(top)
                package = parts if file.name == "__init__.py" else parts[:-1]
                self.follow_source(file.read_bytes(), os.path.relpath(file), ".".join(package))

    def _places_of(self, name: str) -> Iterator[Path]:
        for root in () if name in OURS or name == "kreduce_apps" else self._roots:
            folder, module = Path(root, name), Path(root, f"{name}.py")
            if name in sys.stdlib_module_names and root != self._roots[0]:
                continue  # the working folder comes last in the search path
            if (folder / "__init__.py").is_file():
                yield folder
            elif module.is_file():
                yield module
            elif folder.is_dir() and name not in sys.stdlib_module_names:
                yield folder


def _check_syntax(source: bytes | str, path: str) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        line = f", line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        version = "{}.{}".format(*sys.version_info)
        raise UsageError(
            f"{path}{line}: {type(error).__name__}: {getattr(error, 'msg', error)}; nothing was"
            f" sent. If it is written for a newer Python than {version}, add --skip-syntax-check"
        ) from None
