"""Runs a job in this process, on records in memory: for unit tests and debuggers."""

import importlib
import os
import pickle
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from kreduce import task_state
from kreduce.core import NoValues, UnreadTagError, encode_key
from kreduce.formats.reading import TABLE_FORMATS
from kreduce.graph import Tagged
from kreduce.program.from_module import program_of
from kreduce.program.job_errors import job_error
from kreduce.program.loading import load_module
from kreduce.program.model import Function, Input, Program, Source, Step, invalid_job
from kreduce.program.side_values import as_dict, as_table
from kreduce.program.until import holds
from kreduce.reasons import Reason, TaskError

__all__ = ["Output", "Outputs", "run"]

_Pair = tuple[Any, Any]


class Output(list[_Pair]):
    """An output's pairs, in the order of a job with one reducer."""

    counters: dict[str, float]
    """The totals of all steps."""


class Outputs(dict[str, Output]):
    """Each named output, by its name."""

    counters: dict[str, float]
    """The totals of all steps."""


def run(
    job: ModuleType | str | os.PathLike[str],
    records: Iterable[Any] | Mapping[str, Iterable[Any]],
    params: Mapping[str, str] | None = None,
) -> Any:
    """Runs a module, a .py file or an app. What job code raises is raised here, unchanged.

    A record is a `(key, value)` tuple. Anything else is a value, and gets the key "input".
    A job with named inputs takes a dict of records by name, in which "" is the input with none.
    Returns an Output or, for a job with named outputs, Outputs.
    """
    task_state.params.clear()
    task_state.params.update(params or {})
    program = program_of(job if isinstance(job, ModuleType) else _load(os.fspath(job)))
    by_name = isinstance(records, Mapping) and not program.is_chain
    named: Any = records if by_name else {"": records}
    job_run = _Run(program, {name: _as_pairs(each) for name, each in named.items()})
    outputs = Outputs({each.name: Output(job_run.pairs[each.source]) for each in program.outputs})
    outputs.counters = dict(job_run.totals)
    for output in outputs.values():
        output.counters = outputs.counters
    return outputs.get("", outputs)


def _as_pairs(records: Iterable[Any]) -> list[_Pair]:
    if isinstance(records, str | bytes | os.PathLike):
        raise TypeError(
            "records is a list of records, not a path or a text: "
            "for a file, pass Path(name).read_text().splitlines()"
        )
    return [record if isinstance(record, tuple) else ("input", record) for record in records]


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


class _Run:
    """Runs the steps one after another."""

    def __init__(self, program: Program, inputs: dict[str, list[_Pair]]) -> None:
        if set(inputs) != (needed := {input.name for input in program.inputs}):
            example = ", ".join(f"{name!r}: [...]" for name in sorted(needed))
            raise invalid_job(f"give the records of each input that the job reads: {{{example}}}")
        self.totals = Counter[str]()
        self.pairs = {Source(input): inputs[input.name] for input in program.inputs}
        readers = chain(*([*step.sources, *step.side.values()] for step in program.steps))
        sources = (*readers, *(output.source for output in program.outputs))
        self.pairs |= {source: [] for source in sources if source.tag is not None}
        self._readers = Counter(s.origin.name for step in program.steps for s in step.sources)
        self._step_of = program.step_of
        self._counted: dict[Step, Counter[str]] = {}  # of a Repeat, in its last round
        self._totals_of: dict[Step, Counter[str]] = {step: Counter() for step in program.steps}
        for step in program.steps:
            self._run_step(step)

    def _run_step(self, step: Step) -> None:
        task_state.side.clear()
        task_state.side.update({name: self._side(step, name) for name in step.side})
        before = Counter[str]()
        for earlier in step.source_steps():
            before.update(self._counted[earlier])
        self._begin(step, before)
        # What a Repeat reads besides the round before is mapped once.
        own = range(1, len(step.sources)) if step.rounds else ()
        fixed = [self._map(step, at, self._read(step.sources[at])) for at in own]
        once, pairs = self._end(step), self._read(step.sources[0])
        for _ in range(step.rounds or 1):
            self._begin(step, before)
            mapped = [self._map(step, 0, pairs), *fixed]
            for at in range(len(mapped), len(step.sources)):
                mapped.append(self._map(step, at, self._read(step.sources[at])))
            pairs = self._reduce(step, mapped)
            before = self._end(step)
            before.update(once)
            self._begin(step, before)
            if holds(step.until):
                break
        else:
            if step.until:
                message = f"step {step.name}: `until` did not hold after {step.rounds} rounds"
                raise TaskError(Reason.NOT_CONVERGED, message)
        self.pairs[Source(step)], self._counted[step] = pairs, before

    def _begin(self, step: Step, before: Mapping[str, float]) -> None:
        ancestors = step.ancestors()
        earlier = {
            w: self._totals_of[each] for w, each in self._step_of.items() if each in ancestors
        }
        task_state.begin_task(before, earlier)

    def _end(self, step: Step) -> Counter[str]:
        counted: Any = task_state.counts
        self.totals.update(counted)
        self._totals_of[step].update(counted)
        return Counter(counted)

    def _read(self, source: Source) -> list[_Pair]:
        """Each reader has its own copy, which it may change. Only then must an input pickle."""
        is_own = isinstance(source.origin, Input) and self._readers[source.origin.name] == 1
        return self.pairs[source] if is_own else _copies(self.pairs[source])

    def _side(self, step: Step, name: str) -> Any:
        source, described = step.side[name], f"the side data {name!r} of {step.described}"
        assert isinstance(source.origin, Step)
        if source.origin.side_input is None:
            return as_dict(self._read(source), described)
        values = [value for _, value in self._read(source)]
        has_rows = values or source.origin.side_input.format in TABLE_FORMATS
        if not (has_rows and all(isinstance(value, dict) for value in values)):
            return values
        import pyarrow

        from kreduce.formats.columns.rows import arrays_of

        arrays = arrays_of(values) if values else ()
        batches = [pyarrow.RecordBatch.from_struct_array(array) for array, _ in arrays]
        return as_table(batches, described)

    def _map(self, step: Step, source: int, pairs: list[_Pair]) -> list[_Pair]:
        if step.map_task:
            pairs = self._untagged(step, step.map_task(iter(pairs)))
        elif mapper := step.mappers[source]:
            pairs = [new for pair in pairs for new in self._untagged(step, mapper(*pair))]
        if step.combiner and step.reduces:
            pairs = [pair for group in _groups(pairs) for pair in _combined(step.combiner, *group)]
        return pairs

    def _reduce(self, step: Step, sources: list[list[_Pair]]) -> list[_Pair]:
        if not step.reduces:
            return list(chain(*sources))
        if not step.reducer:
            sources = [list(chain(*sources))]
            if not step.sort_values:
                return sorted(sources[0], key=lambda pair: encode_key(pair[0]))
        reduced = []
        numbered = [(key, (at, v)) for at, pairs in enumerate(sources) for key, v in _copies(pairs)]
        for key, values in _groups(numbered):
            if step.partitioner and step.partitioner(key, 1) != 0:
                raise TaskError(Reason.JOB_ERROR, "the partitioner must return p with 0 <= p < n")
            lists = [[value for at, value in values if at == own] for own in range(len(sources))]
            for each in lists if step.sort_values else ():
                each.sort(key=step.sort_values if callable(step.sort_values) else lambda v: v)
            if step.reducer:
                arguments = (iter(each) if each else NoValues() for each in lists)
                reduced += self._untagged(step, step.reducer(key, *arguments))
            else:
                reduced += [(key, value) for value in lists[0]]
        return reduced

    def _untagged(self, step: Step, yielded: Iterable[Any] | None) -> list[_Pair]:
        """Sends the tagged pairs to their tags, and returns the others."""
        plain = []
        for pair in () if yielded is None else yielded:
            if not isinstance(pair, Tagged):
                plain += _copies([pair])
            elif (tagged := self.pairs.get(Source(step, pair.tag))) is None or pair.tag is None:
                raise job_error(UnreadTagError(pair.tag), step.described or "the job", str)
            else:
                tagged += _copies([pair.content])
        return plain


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
