"""Takes out of a job's source what decides only how its calls are made, and not what they give.

These are what people edit after a service has refused their calls, which must not cost the others.
"""

import ast
from collections.abc import Collection

_ARGUMENTS = {"concurrency", "rate", "retries", "workers"}
_NAMES = {"mapper_concurrency", "mapper_rate", "mapper_retries"}


def drop_pacing(trees: Collection[ast.Module], steps: Collection[str]) -> None:
    """Only literals go. `steps` are the names that can only be kreduce's kinds of step."""
    nodes = [node for tree in trees for node in ast.walk(tree)]
    for node in nodes:
        if isinstance(node, ast.Call) and ast.unparse(node.func).removeprefix("kreduce.") in steps:
            node.keywords = [
                each
                for each in node.keywords
                if not (each.arg in _ARGUMENTS and isinstance(each.value, ast.Constant))
            ]
    read = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    read |= {n.attr for n in nodes if isinstance(n, ast.Attribute)}
    read |= {n.name for n in nodes if isinstance(n, ast.alias)}
    for tree in trees:
        tree.body = [each for each in tree.body if not _sets_only(each, _NAMES - read)]


def _sets_only(statement: ast.stmt, names: set[str]) -> bool:
    match statement:
        case ast.Assign([ast.Name(name)], ast.Constant()):
            return name in names
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            are_literals = all(isinstance(each, ast.Constant) for each in values)
            return are_literals and set(map(ast.unparse, targets)) <= names
    return False
