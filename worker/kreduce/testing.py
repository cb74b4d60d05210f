"""Runs a job in this process, on records in memory: for unit tests and debuggers."""

import importlib
import os
import pickle
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import kreduce
from kreduce.core import encode_key
from kreduce.engine.loading import load_module
from kreduce.engine.program import Function, Step, program_of
from kreduce.engine.until import holds
from kreduce.reasons import Reason, TaskError

__all__ = ["Output", "run"]

_Pair = tuple[Any, Any]


class Output(list[_Pair]):
    """The last step's pairs, in the order of a job with one reducer."""

    counters: dict[str, float]
    """The totals of all steps."""


def run(
    job: ModuleType | str | os.PathLike[str],
    records: Iterable[Any],
    params: Mapping[str, str] | None = None,
) -> Output:
    """Runs a module, a .py file or an app. What job code raises is raised here, unchanged.

    A record is a `(key, value)` tuple. Anything else is a value, and gets the key "input".
    """
    if isinstance(records, str | bytes | os.PathLike):
        raise TypeError(
            "records is a list of records, not a path or a text: "
            "for a file, pass Path(name).read_text().splitlines()"
        )
    kreduce.params.clear()
    kreduce.params.update(params or {})
    steps = program_of(job if isinstance(job, ModuleType) else _load(os.fspath(job))).steps
    pairs = [record if isinstance(record, tuple) else ("input", record) for record in records]
    totals: dict[str, float] = {}
    counters: dict[str, float] = {}
    for number, step in enumerate(steps, 1):
        for _ in range(step.rounds or 1):
            kreduce._begin_task(counters)
            pairs = _run_step(step, pairs)
            counters = dict(kreduce._counts)
            totals.update({name: totals.get(name, 0) + n for name, n in counters.items()})
            kreduce._begin_task(counters)
            if holds(step.until):
                break
        else:
            if step.until:
                message = f"step {number}: `until` did not hold after {step.rounds} rounds"
                raise TaskError(Reason.NOT_CONVERGED, message)
    output = Output(pairs)
    output.counters = totals
    return output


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


def _run_step(step: Step, pairs: list[_Pair]) -> list[_Pair]:
    if step.map_task:
        pairs = _copies(step.map_task(iter(pairs)))
    elif step.mapper:
        pairs = [pair for key, value in pairs for pair in _copies(step.mapper(key, value))]
    if not step.reduces:
        return pairs
    if step.combiner:
        pairs = [pair for group in _groups(pairs) for pair in _combined(step.combiner, *group)]
    if not step.reducer and not step.sort_values:
        return sorted(pairs, key=lambda pair: encode_key(pair[0]))
    reduced = []
    for key, values in _groups(pairs):
        if step.partitioner and step.partitioner(key, 1) != 0:
            raise TaskError(Reason.JOB_ERROR, "the partitioner must return p with 0 <= p < n")
        if step.sort_values:
            values.sort(key=step.sort_values if callable(step.sort_values) else lambda value: value)
        if step.reducer:
            reduced += _copies(step.reducer(key, iter(values)))
        else:
            reduced += [(key, value) for value in values]
    return reduced


def _groups(pairs: list[_Pair]) -> Iterator[tuple[Any, list[Any]]]:
    ordered = sorted(((encode_key(key), key, value) for key, value in pairs), key=itemgetter(0))
    for _, run in groupby(ordered, itemgetter(0)):
        group = list(run)
        yield group[0][1], [value for _, _, value in group]


def _combined(combiner: Function, key: Any, values: list[Any]) -> list[_Pair]:
    pairs = _copies(combiner(key, iter(values)))
    if any(encode_key(new) != encode_key(key) for new, _ in pairs):
        raise TaskError(Reason.JOB_ERROR, f"the combiner changed the key {key!r}")
    return pairs


def _copies(pairs: Iterable[Any] | None) -> list[_Pair]:
    """As on a cluster, a pair must pickle, and a later change to its objects does not alter it."""
    copies = []
    for pair in () if pairs is None else pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TaskError(Reason.JOB_ERROR, f"expected a (key, value) pair, not {pair!r:.80}")
        copies.append(pickle.loads(pickle.dumps(tuple(pair))))
    return copies
