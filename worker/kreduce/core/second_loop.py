"""Judges a loop over values that an earlier loop has used up.

`max(values), sum(values)` gets a wrong sum. But code that reads in portions is right to find
nothing at the end, and only its text tells the two apart.
"""

import sys
from functools import cache
from types import CodeType

from kreduce.core.errors import PairError


def check_second_loop(name: str, values: object) -> None:
    """The compiled core has no frames, so the caller's frame is the job's."""
    frame = sys._getframe(1)
    if {"islice", "takewhile"}.isdisjoint(frame.f_code.co_names) and not any(
        frame.f_locals.get(variable) is values for variable in _read_in_portions(frame.f_code)
    ):
        raise PairError(
            f"`{name}` can be read once, and {frame.f_code.co_name} reads it a second time: begin"
            f" with `{name} = list({name})` or, to go on where a loop stopped, `iter({name})`"
        )


@cache
def _read_in_portions(code: CodeType) -> set[str]:
    """The variables that a function loops over with a `break`, or zips with a `range`."""
    import ast
    import linecache

    lines = {line for _, _, line in code.co_lines()}
    found: set[str] = set()
    for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))):
        match node:
            case ast.For(iter=read) if any(isinstance(n, ast.Break) for n in ast.walk(node)):
                pass
            case ast.Call(ast.Name("zip"), [ast.Call(ast.Name("range")), read]):
                pass
            case _:
                continue
        if node.lineno in lines:
            found.update(each.id for each in ast.walk(read) if isinstance(each, ast.Name))
    return found
