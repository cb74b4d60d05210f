"""Each stage's recipe: all that decides its tasks' results, but for what they read."""

import pickle
from collections.abc import Iterator, Mapping

import msgspec

from kreduce.cache.job_text import JobText
from kreduce.cache.notes import digest
from kreduce.cache.surroundings import surroundings
from kreduce.model.settings import JobSettings
from kreduce.model.spec import allows_any
from kreduce.model.work import (
    Destination,
    Keep,
    Map,
    MergeSegments,
    Outlet,
    Reading,
    Reduce,
    Sample,
    Survey,
    readings_of,
)
from kreduce.plan.file import Header, Recipe
from kreduce.program.model import Code, Program, Step

_CodeWork = Survey | Sample | Map | Reduce | Keep
_CachedWork = _CodeWork | MergeSegments


class Recipes:
    def __init__(
        self, settings: JobSettings, program: Program, header: Header, variables: Mapping[str, str]
    ) -> None:
        """`variables` are those that the process began with."""
        self._spec = settings.spec
        self._program = program
        self._header = header
        self._text = JobText(self._spec, program, header.code)
        self._common = surroundings(settings, variables)
        if program.begin_task:  # a Hadoop job's lines hold the separator
            self._common["the output"] = digest(self._spec.output.separator)

    def all(self) -> dict[str, Recipe]:
        stages = self._header.work.items()
        return {name: self._recipe(work) for name, work in stages if isinstance(work, _CachedWork)}

    def _recipe(self, work: _CachedWork) -> Recipe:
        step = self._program.steps[work.step]
        if isinstance(work, MergeSegments):  # it runs no job code
            return Recipe({"kreduce": self._common["kreduce"]}, [], False)
        text = self._text.of(list(self._code(work, step)))
        facts = self._common | text.facts
        outlets = [] if isinstance(work, Survey | Sample) else work.outlets
        counts = [each.partitions for each in outlets if each.to is Destination.SHUFFLE]
        # A task that reads only its range of ordered inputs is the same, however many there are.
        has_ranges = isinstance(work, Reduce) and not any(work.sources)
        own_count = 0 if has_ranges else getattr(work, "partitions", 0)
        facts["the number of partitions"] = digest(counts, own_count)
        facts["what it writes"] = digest(*map(self._outlet, outlets))
        facts["how its input is read"] = digest(*map(self._reading, readings_of(work)))
        inputs = [self._header.inputs[r.input] for r in readings_of(work) if r.input is not None]
        columns = [(i.tables, i.folder_columns.types, i.column_names, i.logs) for i in inputs]
        facts["the columns or types of its input"] = digest(msgspec.json.encode(columns))
        facts["the step"] = digest(_shape(step), self._program.is_chain)
        if template := self._spec.steps.get(step.name, step.asks).template:
            facts["the step's template"] = digest(msgspec.json.encode(template, order="sorted"))
        counting = {*step.ancestors(), step} if text.may_read_counters else set()
        stages = self._header.work.items()
        counters = [name for name, each in stages if self._program.steps[each.step] in counting]
        return Recipe(facts, counters, text.may_read_side, bool(template))

    def _code(self, work: _CodeWork, step: Step) -> Iterator[Code]:
        code = step.code_by_role()
        if isinstance(work, Reduce):
            yield from (*code["reducer"], *code["sort_values"])
        for reading in [] if isinstance(work, Survey | Keep) else readings_of(work):
            input = None if reading.input is None else self._program.inputs[reading.input]
            own = step.mappers[reading.source], step.map_task, input.splitter if input else None
            yield from (*filter(None, own), *step.user_code.get("mapper", ()))
            state = None if reading.input is None else self._header.inputs[reading.input].state
            if input and input.items and state and state.holds_code:
                yield from filter(callable, [input.items.value])
        # A step with either of these has map tasks of its own, unless its inputs lie in order.
        if isinstance(work, Map) or (isinstance(work, Reduce) and work.ordered):
            yield from (*code["combiner"], *code["partitioner"])
        for outlet in getattr(work, "outlets", ()):
            if outlet.to is Destination.OUTPUT:
                yield from filter(None, [self._program.outputs[outlet.target].writer])

    def _outlet(self, outlet: Outlet) -> tuple[object, ...]:
        own = str(outlet.to), outlet.tag
        if outlet.to is Destination.SHUFFLE:
            return *own, outlet.source, outlet.bounds, _shape(self._program.steps[outlet.target])
        if outlet.to is Destination.EDGE:
            return own
        schema = self._program.outputs[outlet.target].schema
        plan = msgspec.json.encode(self._header.outputs[outlet.target])
        return *own, plan, self._spec.output.separator, pickle.dumps(schema)

    def _reading(self, reading: Reading) -> tuple[object, ...]:
        if reading.input is None:
            return (reading.source,)
        input, plan = self._program.inputs[reading.input], self._header.inputs[reading.input]
        options = self._spec.input_named(input.name)
        given = msgspec.structs.replace(options, paths=[], split_size=None, version=None)
        # The limit itself is held against the totals in every run, so it may be raised.
        allowances = self._spec.max_bad_records, self._spec.max_bad_files
        skips = [(allows_any(each), isinstance(each, str)) for each in allowances]
        return (
            *(reading.source, input.name, input.as_tables, input.is_side, skips),
            *(reading.counts_records, reading.lists_unreadable, reading.lists_misfits),
            msgspec.json.encode((given, plan.format)),
            pickle.dumps(input.options),  # the text of a `where` leaves long lists out
        )


def _shape(step: Step) -> tuple[object, ...]:
    """All of a step but its functions and its sources."""
    roles = [role for role, given in step.code_by_role().items() if given and role != "until"]
    options = step.total_order, bool(step.sort_values), step.records.name, step.by, step.batch_rows
    return (
        step.name,
        roles,
        *options,
        step.engine,
        step.divisible,
        sorted(step.side),
        sorted(step.properties.items()),
    )
