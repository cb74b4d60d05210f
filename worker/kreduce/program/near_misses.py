"""Finds what a job defines in vain: a name like `reduce` or `Mapper`, or a forgotten Output."""

import ast
import difflib
import linecache
from collections.abc import Sequence
from types import ModuleType

_STEMS = {"map": "mapper", "reduce": "reducer", "combine": "combiner", "partition": "partitioner"}
_STEMS |= {name: f"mapper_{name}" for name in ("concurrency", "rate", "retries")}
_ENDINGS = ("_fn", "_func", "_function", "fn", "func")
_AS_A_SCRIPT = "__name__ == '__main__'"  # never so in a job


def find_near_miss(module: ModuleType, missing: Sequence[str]) -> tuple[str, str] | None:
    """A name that the module defines and does not use, with the missing name that it is near."""
    suspects = [
        (name, meant)
        for name in vars(module)
        if not name.startswith("_") and (meant := _nearest(name, missing))
    ]
    unused = _defined_and_unused(module) if suspects else set()
    return next((suspect for suspect in suspects if suspect[0] in unused), None)


def is_never_used(file: str, line: int, kind: str) -> bool:
    """Whether the `kind(...)` on that line stands alone, or gets a name that nothing uses."""
    nodes = list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
    used = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], ast.Call(function)) if name not in used:
                pass
            case ast.Expr(ast.Call(function)):
                pass
            case _:
                continue
        if function.lineno == line and ast.unparse(function).endswith(kind):
            return True
    return False


def _nearest(name: str, missing: Sequence[str]) -> str | None:
    name = name.lower()
    for ending in _ENDINGS:
        name = name.removesuffix(ending)
    matches = difflib.get_close_matches(_STEMS.get(name, name), missing, n=1, cutoff=0.85)
    return matches[0] if matches else None


def _defined_and_unused(module: ModuleType) -> set[str]:
    tree = ast.parse("".join(linecache.getlines(getattr(module, "__file__", None) or "")))
    defined: set[str] = set()
    used: set[str] = set()
    for statement in tree.body:
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == _AS_A_SCRIPT:
            continue
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        loaded = {name.id for name in names if isinstance(name.ctx, ast.Load)}
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            defined.add(statement.name)
            loaded.discard(statement.name)
        else:
            stored = {name.id for name in names if isinstance(name.ctx, ast.Store)}
            defined |= stored
            if "combiner" in stored:  # `combiner = reduce` does not make `reduce` a helper
                loaded = {name for name in loaded if not _nearest(name, ["reducer"])}
        used |= loaded
    return defined - used
