"""Runs a job's steps one after another, with their side data, loops and counters."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from itertools import chain
from types import ModuleType
from typing import Any

from kreduce import task_state
from kreduce.core import UnreadTagError
from kreduce.formats.reading import TABLE_FORMATS
from kreduce.program.job_errors import job_error
from kreduce.program.model import Input, Program, Source, Step, invalid_job
from kreduce.program.side_values import as_dict
from kreduce.program.until import ask
from kreduce.reasons import Reason, TaskError
from kreduce.testing import pairs as pair_steps
from kreduce.testing.pairs import WHOLE_TABLE, Pair, copies


def _tables() -> ModuleType:
    """Only jobs with tables load pyarrow."""
    return import_module("kreduce.testing.tables")


class Run:
    def __init__(self, program: Program, inputs: dict[str, list[Pair]]) -> None:
        if set(inputs) != (needed := {input.name for input in program.inputs}):
            example = ", ".join(f"{name!r}: [...]" for name in sorted(needed))
            raise invalid_job(f"give the records of each input that the job reads: {{{example}}}")
        self.totals = Counter[str]()
        self.stored: dict[Source, list[Pair]] = {}
        self._with_tables: set[Input] = set()
        for input in program.inputs:
            records = inputs[input.name]
            if _is_table(input, records):
                records = _tables().read_input(records, input.options)
                self._with_tables.add(input)
            self.stored[Source(input)] = records
        readers = chain(*([*step.sources, *step.side.values()] for step in program.steps))
        sources = (*readers, *(output.source for output in program.outputs))
        self.stored |= {source: [] for source in sources if source.tag is not None}
        self._readers = Counter(s.origin.name for step in program.steps for s in step.sources)
        self._step_of = program.step_of
        self._counted: dict[Step, Counter[str]] = {}  # of a Repeat, in its last round
        self._totals_of: dict[Step, Counter[str]] = {step: Counter() for step in program.steps}
        for step in program.steps:
            self._run_step(step)

    def as_pairs(self, source: Source) -> list[Pair]:
        if source.has_tables or source.origin in self._with_tables:
            key = None if source.has_tables else "input"
            return list(_tables().rows_from(self.stored[source], key))
        # Each reader has its own copy, which it may change. Only then must an input pickle.
        is_own = isinstance(source.origin, Input) and self._readers[source.origin.name] == 1
        return self.stored[source] if is_own else copies(self.stored[source])

    def _run_step(self, step: Step) -> None:
        halves, route = _tables() if step.has_tables else pair_steps, partial(self._route, step)

        def read(at: int) -> list[Pair]:
            source = step.sources[at]
            return self.stored[source] if step.has_tables else self.as_pairs(source)

        task_state.side.clear()
        task_state.side.update({name: self._side(step, name) for name in step.side})
        before = Counter[str]()
        for earlier in step.source_steps():
            before.update(self._counted[earlier])
        self._begin(step, before)
        # What a Repeat reads besides the round before is mapped once.
        own = range(1, len(step.sources)) if step.rounds else ()
        fixed = [halves.map_source(step, at, read(at), route) for at in own]
        once, pairs = self._end(step), read(0)
        for _ in range(step.rounds or 1):
            self._begin(step, before)
            mapped = [halves.map_source(step, 0, pairs, route), *fixed]
            for at in range(len(mapped), len(step.sources)):
                mapped.append(halves.map_source(step, at, read(at), route))
            pairs = halves.reduce_sources(step, mapped, route)
            before = self._end(step)
            before.update(once)
            self._begin(step, before)
            if ask(step.until)[0]:
                break
        else:
            if step.until:
                message = f"step {step.name}: `until` did not hold after {step.rounds} rounds"
                raise TaskError(Reason.NOT_CONVERGED, message)
        self.stored[Source(step)], self._counted[step] = pairs, before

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

    def _side(self, step: Step, name: str) -> Any:
        source = step.side[name]
        assert isinstance(source.origin, Step)
        input = source.origin.side_input
        if source.has_tables:
            return _tables().table_from(self.stored[source])
        if input is None:
            return as_dict(self.as_pairs(source), f"the side data {name!r} of {step.described}")
        if input in self._with_tables:
            return _tables().table_from(self.stored[Source(input)])
        return [value for _, value in self.as_pairs(source)]

    def _route(self, step: Step, tag: Any, pairs: list[Pair]) -> None:
        if tag is None or (tagged := self.stored.get(Source(step, tag))) is None:
            raise job_error(UnreadTagError(tag), step.described or "the job", str)
        tagged += pairs


def _is_table(input: Input, records: list[Pair]) -> bool:
    if input.options or (records and records[0][0] is WHOLE_TABLE):
        return True
    if not input.is_side:
        return input.as_tables
    hrows_from = bool(records) or input.format in TABLE_FORMATS
    return hrows_from and all(isinstance(value, dict) for _, value in records)
