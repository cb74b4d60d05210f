"""Runs a job in this process, on records in memory: for unit tests and debuggers.

The tasks are the real ones, with several splits and partitions, so a job that counts on having all
records in one call fails its test.
"""

import importlib
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from kreduce.api import task_state
from kreduce.program.from_module import program_of
from kreduce.program.loading import load_module
from kreduce.program.model import Records
from kreduce.testing.execution import execute, table_from
from kreduce.testing.memory_formats import KEY, Pair

__all__ = ["Output", "Outputs", "run"]


class Output(list[Pair]):
    """An output's pairs, a Step's in the order that one reducer gives. A row is `(None, dict)`."""

    counters: dict[str, float]
    """The totals of all steps."""

    _stored: list[Pair] | None = None  # with the tables of a TableStep still whole

    @property
    def table(self) -> Any:
        """The same as a pyarrow.Table."""
        return table_from(self if self._stored is None else self._stored)


class Outputs(dict[str, Output]):
    """Each named output, by its name."""

    counters: dict[str, float]
    """The totals of all steps."""


def run(
    job: ModuleType | str | os.PathLike[str],
    records: Iterable[Any] | Mapping[str, Iterable[Any]] | None = None,
    params: Mapping[str, str] | None = None,
) -> Any:
    """Runs a module, a .py file or an app. What job code raises is raised here, unchanged.

    A record is a `(key, value)` tuple. Anything else is a value, and gets the key "input".
    In place of a list of rows, each a dict, an input may be a table such as pyarrow's or pandas'.
    A job with named inputs takes a dict of records by name, in which "" is the input with none.
    An Input with `items` has those, unless it is given records.
    Returns an Output or, for a job with named outputs, Outputs.
    """
    task_state.params.clear()
    task_state.params.update(params or {})
    program = program_of(job if isinstance(job, ModuleType) else _load(os.fspath(job)))
    named: Any = (
        {} if records is None else records if isinstance(records, Mapping) else {"": records}
    )
    stored, counters = execute(program, {name: _as_input(each) for name, each in named.items()})
    outputs = Outputs()
    outputs.counters = counters
    for each in program.outputs:
        pairs, is_table = stored[each.name], each.source.records is Records.TABLES
        output = outputs[each.name] = Output(_as_rows(pairs) if is_table else pairs)
        output.counters, output._stored = counters, pairs if is_table else None
    return outputs.get("", outputs)


def _as_input(records: Iterable[Any]) -> Any:
    if isinstance(records, str | bytes | os.PathLike):
        raise TypeError(
            "records is a list of records, not a path or a text: "
            "for a file, pass Path(name).read_text().splitlines()"
        )
    if hasattr(records, "__arrow_c_stream__"):
        from kreduce.program.table_results import batches_of

        return table_from(batches_of(records, 1 << 30))
    return [record if isinstance(record, tuple) else (KEY, record) for record in records]


def _as_rows(tables: list[Pair]) -> list[Pair]:
    from kreduce.arrow.to_python import rows_of

    return [(None, row) for _, batch in tables for row in rows_of(batch)]


def _load(job: str) -> ModuleType:
    if job.endswith(".py"):
        path = Path(job).resolve()
        if str(path.parent) not in sys.path:
            sys.path.insert(0, str(path.parent))
        return load_module(None, path.read_text("utf-8"), str(path))
    known = set(sys.modules)
    module = load_module(job, None, None)
    # Module level may read the parameters, and these are new.
    return importlib.reload(module) if module.__name__ in known else module
