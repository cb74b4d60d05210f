"""Turns a job's module into a Program: its `outputs`, its `steps`, or its bare functions."""

import os
import sys
from collections.abc import Iterable
from dataclasses import replace
from types import ModuleType
from typing import Any

from kreduce.api import graph
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.spec import MAX_STEPS
from kreduce.model.stages import slug
from kreduce.program import arguments
from kreduce.program.model import Input, Output, Program, Source, Step, invalid_job
from kreduce.program.near_misses import find_near_miss, is_never_used

_STEP_NAMES = (
    *("mapper", "map_task", "reducer", "combiner", "partitioner"),
    *("total_order", "sort_values", "mapper_concurrency", "mapper_rate", "mapper_retries"),
)
_JOB_NAMES = ("steps", "splitter", "input_format", "output_format", "output_schema")


def program_of(module: ModuleType) -> Program:
    names: dict[str, Any] = {
        name: getattr(module, name, None) for name in (*_STEP_NAMES, *_JOB_NAMES)
    }
    names = {name: value for name, value in names.items() if value is not None}
    arguments.check_defaults(names)
    builder = _Builder(module, names)
    if outputs := _outputs_of(module):
        return builder.from_outputs(outputs)
    own_step = {name: names[name] for name in _STEP_NAMES if name in names}
    possible = _JOB_NAMES if "steps" in names else (*_STEP_NAMES, *_JOB_NAMES)
    if miss := find_near_miss(module, [name for name in possible if not hasattr(module, name)]):
        uses = "calls" if callable(getattr(module, miss[0])) else "reads"
        raise invalid_job(
            f"the job defines `{miss[0]}`, which kreduce never {uses}: name it `{miss[1]}`"
        )
    if "steps" not in names and any(map(_is_in_a_graph, vars(module).values())):
        raise invalid_job("the job has a graph of steps, but no `outputs = [Output(...), ...]`")
    if not names:
        raise invalid_job("the job defines none of mapper, map_task, reducer, steps and outputs")
    if "steps" not in names:
        return builder.from_chain(
            [graph.Step(**{_argument(name): value for name, value in own_step.items()})],
            is_bare=True,
        )
    for name in own_step:
        raise invalid_job(
            f"the job defines both `steps` and `{name}`: "
            f"give that another name, and pass it as kreduce.Step({_argument(name)}=...)"
        )
    if not isinstance(steps := names["steps"], list | tuple) or not steps:
        raise invalid_job(f"`steps` must be a list of kreduce.Step and Repeat, not {steps!r}")
    return builder.from_chain(steps)


def _argument(name: str) -> str:
    """That of a Step, for which a name in the module stands."""
    return name.removeprefix("mapper_")


def _outputs_of(module: ModuleType) -> list[graph.Output]:
    """A job that is no graph may use the name for something else."""
    value = getattr(module, "outputs", None)
    items = _listed(list(value.values()) if isinstance(value, dict) else value)
    if not any(isinstance(item, graph.Output) or _is_in_a_graph(item) for item in items):
        return []
    if isinstance(value, dict):
        raise invalid_job("`outputs` is a list: write [Output(source, 'name'), ...]")
    for item in (item for item in items if not isinstance(item, graph.Output)):
        raise invalid_job(
            f"`outputs` holds a {type(item).__name__}: wrap each source in kreduce.Output"
        )
    return items


def _is_in_a_graph(value: object) -> bool:
    is_step = isinstance(value, graph.Producer)
    return isinstance(value, graph.Output) or (is_step and bool(getattr(value, "source", None)))


class _Builder:
    def __init__(self, module: ModuleType, defaults: dict[str, Any]) -> None:
        self._defaults = defaults
        self._file = getattr(module, "__file__", None)
        self._variables = {id(value): name for name, value in reversed(vars(module).items())}
        self._default_input = graph.Input()
        self._made = [each for each in graph.made if isinstance(each, graph.Producer)]
        self._own_names = {slug(name) for step in self._made if (name := self._name_of(step))}
        self._inputs: dict[graph.Input, Input] = {}
        self._steps: list[Step] = []
        self._step_of: dict[graph.Producer, Step] = {}
        self._read_whole: set[graph.Producer] = set()
        self._visiting: set[graph.Producer] = set()

    def from_outputs(self, outputs: list[graph.Output]) -> Program:
        self._read_whole = _read_whole(output.source for output in outputs)
        built = [self._output(output) for output in outputs]
        arguments.check_output_names(built)
        used = {id(each) for step in self._steps for each in step.written_as}
        for unread in (s for s in self._made if id(s) not in used and s.file == self._file):
            described = self._describe("step", self._name_of(unread), unread)
            print(f"nothing reads {described}, so it does not run", file=sys.stderr)
        for each in graph.made:
            if not isinstance(each, graph.Output) or each.file != self._file or each in outputs:
                continue
            if is_never_used(each.file, each.line, "Output"):  # and not left out by a condition
                described = self._describe("output", each.name, each)
                raise invalid_job(f"{described} is not in `outputs`: add it there, or remove it")
        arguments.check_none_is_ignored(self._defaults, self._steps)
        for step in self._steps:
            arguments.check_signatures(step)
        return Program(self._steps, built, is_chain=False)

    def from_chain(self, items: Iterable[object], is_bare: bool = False) -> Program:
        source = self._source(self._default_input, "")
        for number, item in enumerate(items, 1):
            described = "" if is_bare else f"step {number}"
            if not isinstance(item, graph.Producer):
                raise invalid_job(
                    f"{described}: expected a kreduce.Step or kreduce.Repeat, not {item!r}"
                )
            if item.source is not None:
                raise invalid_job(
                    f"{described}: each of `steps` reads the one before: use `outputs` for `source`"
                )
            name = self._name_of(item, by_variable=False) or str(number)
            described = described and (f"step {name}" if item.name else described)
            source = Source(self._add_step(item, name, described, [source]))
        schema = self._defaults.get("output_schema")
        source = self._writable(source, str(len(self._steps) + 1))
        return Program(
            self._steps, [Output(source, "", self._defaults.get("output_format"), None, schema)]
        )

    def _output(self, written: graph.Output) -> Output:
        described = self._describe("output", written.name, written)
        output = arguments.read_output(written, self._source(written.source, described), described)
        output.format = output.format or self._defaults.get("output_format")
        if output.schema is None:
            output.schema = self._defaults.get("output_schema")
        output.source = self._writable(output.source, f"write-{output.name[:50]}".strip("-"))
        return output

    def _writable(self, source: Source, name: str) -> Source:
        """Only a plain step writes parts, so an input or a Repeat gets a step that copies it.

        A round cannot write them, since it does not know whether it is the last.
        """
        is_plain_step = isinstance(source.origin, Step) and not source.origin.rounds
        return source if is_plain_step else self._copy(source, name)

    def _copy(self, source: Source, name: str) -> Source:
        taken = {slug(step.name) for step in self._steps} | self._own_names
        while slug(name) in taken:
            name += "_"
        self._steps.append(Step(name, [source], [None], records=source.records))
        return Source(self._steps[-1])

    def _source(self, written: object, reader: str) -> Source:
        if isinstance(written, graph.Input):
            own = written is not self._default_input
            described = self._describe("input", written.name, written) if own else "the input"
            input = arguments.read_input(written, self._defaults, described)
            return Source(self._inputs.setdefault(written, input))
        if isinstance(written, graph.Tag):
            owner = written.step  # which stands for its Repeat, unless it runs by itself too
            if owner.repeated_by and owner not in self._read_whole:
                owner = owner.repeated_by
            return Source(self._step(owner), written.tag)
        if isinstance(written, graph.Producer):
            return Source(self._step(written))
        raise invalid_job(
            f'{reader}: a source is an Input, a step, a Repeat or step["tag"], not {written!r:.80}'
        )

    def _step(self, written: graph.Producer) -> Step:
        if written in self._step_of:
            return self._step_of[written]
        name = self._name_of(written)
        described = self._describe("step", name, written)
        if written in self._visiting:
            raise invalid_job(f"{described} reads itself: for a loop, use kreduce.Repeat")
        self._visiting.add(written)
        self._check_size(len(self._visiting))
        given = _listed(self._default_input if written.source is None else written.source)
        if not given or (isinstance(written, graph.Repeat) and len(given) > 1):
            raise invalid_job(f"{described}: give it one source, not {len(given)}")
        sources = [self._source(each, described) for each in given]
        return self._add_step(written, name, described, sources)

    def _add_step(
        self, written: graph.Producer, name: str | None, described: str, sources: list[Source]
    ) -> Step:
        inner = arguments.inner_step(written, described)
        if inner is not written and inner.source is not None:
            sources += [self._source(each, described) for each in _listed(inner.source)]
        if isinstance(inner, graph.TableStep):
            sources = list(map(_read_as_tables, sources))
        side = {
            key: self._side(each, key, described)
            for key, each in arguments.read_side(inner, described).items()
        }
        step = arguments.read_step(written, name or str(len(self._steps) + 1), sources, described)
        step.side, step.written_as = side, [written, inner]
        if not (written.name or inner.name):  # a name of ours gives way
            while any(slug(other.name) == slug(step.name) for other in self._steps):
                step.name += "_"
        for other in (each for each in self._steps if slug(each.name) == slug(step.name)):
            raise invalid_job(f"{described} has the name of {other.described}: give it another")
        self._steps.append(step)
        self._step_of[written] = step
        self._check_size(sum(bool(each.written_as) for each in self._steps))
        return step

    def _side(self, written: object, name: str, reader: str) -> Source:
        source = self._source(written, reader)
        if isinstance(source.origin, Step):
            return source
        return self._copy(
            Source(replace(source.origin, as_tables=True, is_side=True)), f"side-{name[:50]}"
        )

    def _check_size(self, steps: int) -> None:
        if steps > MAX_STEPS:
            message = f"a job may have {MAX_STEPS} steps: use kreduce.Repeat"
            raise TaskError(Reason.LIMIT_EXCEEDED, message)

    def _name_of(self, written: graph.Producer, by_variable: bool = True) -> str | None:
        both = written, getattr(written, "step", written)
        for name in (getattr(each, "name", None) for each in both):
            if name is not None:
                if not (isinstance(name, str) and 0 < len(name) <= 60):
                    raise invalid_job(f"a step's name is a str of 1 to 60 characters: {name!r:.80}")
                return name
        variables = (self._variables.get(id(each), "")[:60] for each in both if by_variable)
        return next(filter(None, variables), None)

    def _describe(self, kind: str, name: object, written: graph.Written) -> str:
        file = "" if written.file == self._file else f"{os.path.basename(written.file)}, "
        return f"{f'{kind} {name}' if name else f'the {kind}'} ({file}line {written.line})"


def _read_as_tables(source: Source) -> Source:
    origin = source.origin
    return Source(replace(origin, as_tables=True)) if isinstance(origin, Input) else source


def _listed(sources: Any) -> list[Any]:
    return list(sources) if isinstance(sources, list | tuple) else [sources]


def _read_whole(sources: Iterable[object]) -> set[graph.Producer]:
    """The steps on the way to these sources that are read themselves, and not only by a tag."""
    found: set[graph.Producer] = set()
    seen: set[graph.Producer] = set()
    unseen = list(sources)
    while unseen:
        written = unseen.pop()
        if isinstance(written, graph.Tag):
            written = written.step.repeated_by or written.step
        elif isinstance(written, graph.Producer):
            found.add(written)
        if isinstance(written, graph.Producer) and written not in seen:
            seen.add(written)
            for each in (written, getattr(written, "step", None)):
                side = getattr(each, "side", None)
                unseen += _listed(getattr(each, "source", None))
                unseen += side.values() if isinstance(side, dict) else ()
    return found
