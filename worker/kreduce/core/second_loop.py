"""Judges a second loop over values that can be read once, by what the loop before it was.

After `max(values)` or `any(... for v in values)`, a sum would lack values. But `islice` and a loop
with `break` read a portion, and the next loop is meant to get the rest, if there is any.
"""

import ast
import linecache
from functools import cache
from types import CodeType

from kreduce.core.errors import PairError

_LAZY = {"enumerate", "map", "filter", "zip", "chain", "groupby", "dropwhile", "tqdm"}
_PORTIONS = {"islice", "takewhile", "next", "zip with a range", "for with a break"}
_SEARCHES = {"any", "all", "in"}


def check(name: str, code: CodeType, offset: int, is_spent: bool) -> None:
    """The loop before began at that offset in `code`. `is_spent` says that it reached the end."""
    reader = _reader_at(code, offset)
    if reader in _SEARCHES or (is_spent and reader not in _PORTIONS):
        raise PairError(
            f"`{name}` can be read once, and {code.co_name} has read it before: begin with"
            f" `{name} = list({name})` or, to go on where a loop stopped, `{name} = iter({name})`"
        )


@cache
def _reader_at(code: CodeType, offset: int) -> str:
    """What takes the items of a loop, beyond the wrappers that only pass them on."""
    line, last_line, column, last_column = list(code.co_positions())[offset // 2]
    if line is None or last_line is None or column is None or last_column is None:
        return ""
    around = [  # from the outside in
        node
        for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename))))
        if isinstance(node, ast.stmt | ast.expr)
        and (node.lineno, node.col_offset) <= (line, column)
        and (node.end_lineno or 0, node.end_col_offset or 0) >= (last_line, last_column)
    ]
    return next((name for name in map(_name_of, reversed(around)) if name not in _LAZY), "")


def _name_of(node: ast.AST) -> str:
    match node:
        case ast.Name() | ast.Attribute() | ast.GeneratorExp():
            return "map"
        case ast.Call(ast.Name("zip"), [ast.Call(ast.Name("range")), _]):
            return "zip with a range"
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return name
        case ast.For() if any(isinstance(each, ast.Break | ast.Return) for each in ast.walk(node)):
            return "for with a break"
        case ast.Compare():
            return "in"
    return ""
