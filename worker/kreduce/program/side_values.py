"""The forms in which job code gets side data."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

from kreduce.program.model import invalid_job


def as_dict(pairs: Iterable[tuple[Any, Any]], described: str) -> dict[Any, Any]:
    data: dict[Any, Any] = {}
    for key, value in pairs:
        try:
            is_repeated = key in data
        except TypeError:
            problem = f"is a dict, which cannot have the key {key!r:.80}: yield a str or a tuple"
            raise invalid_job(f"{described} {problem}") from None
        if is_repeated:
            raise invalid_job(
                f"{described} is a dict, and has the key {key!r:.80} twice: give the step that"
                " makes it a reducer, which yields each key once"
            )
        data[key] = value
    return data


def as_table(batches: list[Any], described: str) -> Any:
    """One pyarrow.Table of batches whose columns may differ."""
    import pyarrow as pa

    from kreduce.formats.columns.conform import conform
    from kreduce.formats.columns.misfit import MisfitError
    from kreduce.formats.columns.types import draft_of, plain_layout, settle, unify

    if not batches:
        return pa.table({})
    if all(batch.schema == batches[0].schema for batch in batches):
        return pa.Table.from_batches(batches)
    arrays = [batch.to_struct_array() for batch in batches]
    try:
        arrays = [conform(array, plain_layout(array.type)) for array in arrays]
        kind = settle(reduce(unify, map(draft_of, arrays)))
        return pa.Table.from_batches(
            [pa.RecordBatch.from_struct_array(conform(a, kind)) for a in arrays]
        )
    except MisfitError as error:
        problem = f"makes no table ({error}): read it with a Step, which yields pairs"
        raise invalid_job(f"{described} {problem}") from None
