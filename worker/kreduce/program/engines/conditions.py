"""An Input's `where` as a tree for DuckDB and Polars, if they would agree with pyarrow on it."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

_COMPARISONS = {
    "equal": ("=", "="),
    "not_equal": ("!=", "!="),
    "less": ("<", ">"),
    "less_equal": ("<=", ">="),
    "greater": (">", "<"),
    "greater_equal": (">=", "<="),
}  # with the column on the left, and on the right
_CONNECTIVES = {"and_kleene": "and", "or_kleene": "or", "invert": "not"}
_MOST_LISTED = 1000
_TOKEN = re.compile(r"(\w+): '(.*)'")


class Test(NamedTuple):
    """Of one column: a comparison, "in", "true", "null" or "nan". Values have the column's type."""

    operator: str
    column: str
    values: tuple[Any, ...] = ()


class Logic(NamedTuple):
    operator: str  # "and", "or" or "not"
    parts: tuple["Condition", ...]


Condition = Test | Logic


class UntranslatableError(Exception):
    pass


class _Options(NamedTuple):
    values: Any


def translate(stored: Any, schema: Any) -> Condition:
    """`stored` is the record batch as which pyarrow pickles an expression.

    Its columns are the constants, and its metadata lists the calls and their arguments. Keys repeat
    there, so only the schema's text shows them all.
    """
    if any(not name.isprintable() for name in schema.names):
        raise UntranslatableError
    text = stored.schema.to_string(truncate_metadata=False)
    lines = text.partition("\n-- schema metadata --\n")[2].split("\n")
    try:
        return _as_condition(_next_node(map(_TOKEN.fullmatch, lines), stored, schema))
    except (pa.ArrowException, KeyError, RecursionError):
        raise UntranslatableError from None


def _next_node(tokens: Iterator[re.Match[str] | None], stored: Any, schema: Any) -> Any:
    """A condition, a field, a scalar or options, or None at the end of a call."""
    match token.groups() if (token := next(tokens, None)) else None:
        case "field_ref", name:
            return schema.field(name)
        case "literal", column:
            return stored.column(int(column))[0]
        case "options", column:
            return _Options(stored.column(int(column))[0])
        case "end", _:
            return None
        case "call", function:
            arguments = []
            while (node := _next_node(tokens, stored, schema)) is not None:
                arguments.append(node)
            return _call(function, arguments)
    raise UntranslatableError


def _call(function: str, arguments: list[Any]) -> Condition:
    match function, arguments:
        case _ if function in _CONNECTIVES:
            return Logic(_CONNECTIVES[function], tuple(map(_as_condition, arguments)))
        case _, [pa.Field() as field, pa.Scalar() as value] if function in _COMPARISONS:
            return _comparison(_COMPARISONS[function][0], field, value)
        case _, [pa.Scalar() as value, pa.Field() as field] if function in _COMPARISONS:
            return _comparison(_COMPARISONS[function][1], field, value)
        case "is_valid", [pa.Field() as field]:
            return _negated(Test("null", field.name))
        case "is_null", [pa.Field() as field, _Options(given)] if not given["nan_is_null"].as_py():
            return Test("null", field.name)
        case "is_in", [pa.Field() as field, _Options(given)]:
            listed, matches_null = given["value_set"], given["null_matching_behavior"].as_py() == 0
            is_short = 0 < len(listed) <= _MOST_LISTED
            if is_short and matches_null and not pa.types.is_floating(field.type):
                is_in = Test("in", field.name, tuple(_as_type(v, field.type) for v in listed))
                # To pyarrow a null is not in the list. To the engines that is unknown.
                return Logic("and", (is_in, _negated(Test("null", field.name))))
    raise UntranslatableError


def _as_condition(node: Any) -> Condition:
    if isinstance(node, Test | Logic):
        return node
    if isinstance(node, pa.Field) and node.type == pa.bool_():
        return Test("true", node.name)
    raise UntranslatableError


def _comparison(operator: str, field: Any, value: Any) -> Condition:
    test = Test(operator, field.name, (_as_type(value, field.type),))
    if pa.types.is_floating(field.type) and ">" in operator:  # to the engines NaN is the greatest
        return Logic("and", (test, _negated(Test("nan", field.name))))
    return test


def _negated(condition: Condition) -> Condition:
    return Logic("not", (condition,))


def _as_type(value: Any, dtype: Any) -> Any:
    """A constant in its column's type, which must hold it exactly."""
    is_whole = pa.types.is_integer(value.type)
    if pa.types.is_timestamp(dtype):
        fits = dtype.unit != "ns" and pa.types.is_timestamp(value.type)
    elif pa.types.is_floating(dtype):
        fits = is_whole or pa.types.is_floating(value.type)
    elif pa.types.is_decimal(dtype):
        fits = is_whole or pa.types.is_decimal(value.type)
    elif pa.types.is_integer(dtype):
        fits = is_whole
    else:
        fits = value.type == dtype and dtype in (pa.string(), pa.date32(), pa.bool_())
    if fits and value.is_valid:
        wide = value.cast(pa.decimal128(38)) if is_whole and pa.types.is_decimal(dtype) else value
        # NaN is not equal to itself, and so is left to pyarrow.
        if (own := wide.cast(dtype)).cast(value.type).equals(value):
            return own
    raise UntranslatableError
