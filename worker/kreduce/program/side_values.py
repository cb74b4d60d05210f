"""The forms in which job code gets side data."""

from collections.abc import Iterable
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


def as_table(batches: list[Any], described: str, dtype: Any = None) -> Any:
    """One pyarrow.Table of batches whose columns may differ."""
    from kreduce.arrow.misfit import MisfitError
    from kreduce.arrow.tables import table_of

    try:
        return table_of(batches, dtype)
    except MisfitError as error:
        problem = f"makes no table ({error}): give the Input a `schema`"
        raise invalid_job(f"{described} {problem}") from None
