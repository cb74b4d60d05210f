"""Checks what a job gave to Input, Step, Repeat and Output, and names what is wrong."""

import inspect
import os
import re
from collections.abc import Mapping
from typing import Any, cast, get_args

from kreduce.api import graph
from kreduce.model.formats import OWN_WRITER, InputFormat, OutputFormat
from kreduce.model.quantity import parse_size
from kreduce.model.spec import MAX_REDUCERS, NAME_PATTERN, Compression
from kreduce.model.table_options import TableOptions
from kreduce.program.model import (
    Engine,
    Function,
    Given,
    Input,
    Output,
    Records,
    Source,
    Step,
    invalid_job,
    is_async,
)
from kreduce.program.step_settings import read_settings


def check_defaults(names: Mapping[str, Any]) -> None:
    """The names of a module that hold for all of its inputs and outputs."""
    _check_choice(names.get("input_format"), InputFormat, "input_format", "")
    _check_choice(names.get("output_format"), OutputFormat, "output_format", "")
    _check_function(names.get("splitter"), "splitter", "")
    _check_schema(names.get("output_schema"), "output_schema", "")
    if "splitter" in names and "input_format" in names:
        raise invalid_job("`splitter` stands in place of `input_format`: keep one of them")


def read_input(written: graph.Input, defaults: Mapping[str, Any], described: str) -> Input:
    name = written.name or ""
    _require(
        isinstance(name, str) and re.fullmatch(f"{NAME_PATTERN}|", name),
        described,
        "an input's name has letters, digits, - and _. Give its paths with --input NAME=PATH",
    )
    _check_choice(written.format, InputFormat, "format", described)
    _check_function(written.splitter, "splitter", described)
    if written.items is not None:
        for other in ("paths", "splitter", "format", "columns", "where", "schema"):
            problem = f"`{other}` is for files, and this input has `items`: keep one of them"
            _require(getattr(written, other) is None, described, problem)
        return Input(name, described=described, items=Given(written.items))
    problem = "`splitter` stands in place of `format`: keep one of them"
    _require(not (written.splitter and written.format), described, problem)
    own: Any = {"input_format": written.format, "splitter": written.splitter}
    chosen = own if written.format or written.splitter else defaults
    is_one = isinstance(written.paths, str | os.PathLike)
    return Input(
        name,
        chosen.get("input_format"),
        chosen.get("splitter"),
        _table_options(written, described),
        described=described,
        paths=None
        if written.paths is None
        else Given([written.paths] if is_one else written.paths),
    )


def _table_options(written: graph.Input, described: str) -> TableOptions | None:
    if written.columns is None and written.where is None and written.schema is None:
        return None
    _check_schema(written.schema, "schema", described)
    if written.where is not None:
        from pyarrow.compute import Expression

        problem = '`where` is an expression of pyarrow.compute, such as pc.field("year") == 2024'
        is_by_name = "FieldPath(" not in str(written.where)  # and not by a column's position
        _require(isinstance(written.where, Expression) and is_by_name, described, problem)
    columns = None if written.columns is None else _columns(written.columns, "columns", described)
    return TableOptions(columns, written.where, written.schema)


def read_output(written: graph.Output, source: Source, described: str) -> Output:
    name = written.name or ""
    _require(
        isinstance(name, str) and re.fullmatch(r"|(?!part-\d)[^\W_][-\w. ]{0,99}", name),
        described,
        "an output's name is that of one folder: use letters, digits, - and _, and a letter first",
    )
    _check_choice(written.format, OutputFormat, "format", described)
    _check_choice(written.compression, Compression, "compression", described)
    _check_schema(written.schema, "schema", described)
    by = _columns(written.partition_by, "partition_by", described) if written.partition_by else []
    problem = "a column of `partition_by` names folders, so it cannot start with a dot or _"
    problem += ", since readers skip those: give it another name"
    _require(all(re.match(r"[^._]", column) for column in by), described, problem)
    format: Any = written.format
    compression: Any = written.compression
    output = Output(source, name, format, compression, written.schema, by, described)
    try:
        output.max_size = 0 if written.max_size is None else parse_size(written.max_size)
    except ValueError as error:
        raise invalid_job(f"{described}: `max_size`: {error}") from None
    if written.writer is not None or written.extension is not None:
        _read_writer(written, output)
    return output


def _read_writer(written: graph.Output, output: Output) -> None:
    writer, extension, described = written.writer, written.extension or "", output.described
    _check_function(writer, "writer", described)
    if writer is None:
        raise invalid_job(f"{described}: `extension` is for a `writer`: add one, or leave it out")
    is_plain = not (is_async(writer) or inspect.isgeneratorfunction(writer))
    rules = {
        "`writer` stands in place of `format` and `schema`: keep one of them": (
            written.format is None and written.schema is None
        ),
        "the writer is called as writer(file, pairs), but takes other arguments": _takes(writer, 2),
        "a writer neither yields nor is `async def`: call file.write(...) in it": is_plain,
        f'`extension` is the end of a part\'s name, such as ".xml", not {extension!r:.80}': (
            isinstance(extension, str) and re.fullmatch(r"|\.?\w[-\w.]{0,40}", extension)
        ),
    }
    for problem, holds in rules.items():
        _require(holds, described, problem)
    output.format, output.writer = OWN_WRITER, writer
    output.extension = extension and "." + extension.removeprefix(".")


def check_none_is_ignored(names: Mapping[str, Any], steps: list[Step]) -> None:
    """In a job of one step these names of the module take effect. In a graph they do not."""
    for argument in ("concurrency", "rate", "retries"):
        value, passed = names.get(f"mapper_{argument}"), (s.written_as[1:] for s in steps)
        if value and not any(getattr(each, argument) == value for own in passed for each in own):
            raise invalid_job(
                f"the job defines `mapper_{argument}`, which does nothing beside `outputs`: pass"
                f" it as Step({argument}=...), or give it another name"
            )
    for name in ("combiner", "partitioner", "total_order", "sort_values"):
        if (value := names.get(name)) and not any(getattr(step, name) is value for step in steps):
            raise invalid_job(
                f"the job defines `{name}`, which does nothing beside `outputs`: pass it as"
                f" Step({name}=...), or give it another name"
            )


def check_output_names(outputs: list[Output]) -> None:
    seen: dict[str, Output] = {}
    for output in outputs:
        problem = "a job with several outputs must name each: Output(source, 'name')"
        _require(output.name or len(outputs) == 1, output.described, problem)
        other = seen.setdefault(output.name.lower(), output)  # some disks ignore case
        _require(other is output, output.described, f"{other.described} has that name too")


def inner_step(written: graph.Producer, described: str) -> graph.Step | graph.TableStep:
    step = written.step if isinstance(written, graph.Repeat) else written
    if not isinstance(step, graph.Step | graph.TableStep):
        raise invalid_job(f"{described}: kreduce.Repeat takes one kreduce.Step, not {step!r}")
    return step


def read_side(step: graph.Step | graph.TableStep, described: str) -> Mapping[str, object]:
    side = {} if step.side is None else step.side
    is_named = isinstance(side, Mapping) and all(isinstance(name, str) for name in side)
    _require(is_named, described, '`side` must be a dict: side={"name": source}')
    return side


def read_step(written: graph.Producer, name: str, sources: list[Source], described: str) -> Step:
    given = inner_step(written, described)
    mappers: Any = given.mapper
    if not isinstance(mappers, list | tuple):
        mappers = [mappers] * len(sources)
    problem = f"`mapper` is a list of {len(mappers)}, but the step has {len(sources)} sources"
    if isinstance(written, graph.Repeat):
        problem += ", the first of which is the round before"
    _require(len(mappers) == len(sources), described, problem)
    step = Step(name, sources, list(mappers), described=described)
    step.reducer, step.combiner, step.total_order = given.reducer, given.combiner, given.total_order
    step.reducers = _whole_number(given.reducers, "reducers", described, MAX_REDUCERS)
    if isinstance(written, graph.Repeat):
        _require(written.at_most is not None, described, "at_most must be a whole number from 1")
        step.rounds = _whole_number(written.at_most, "at_most", described, 2**31 - 1)
        step.until = written.until
    problem = f"`total_order` must be True or False, not {step.total_order!r:.80}"
    _require(isinstance(step.total_order, bool), described, problem)
    problem = "a repeated step with sources of its own needs a reducer, which gets their values"
    _require(step.reducer or not step.rounds or len(sources) == 1, described, problem)
    if isinstance(given, graph.TableStep):
        _read_table_rules(given, step)
        _read_divisible(written, given, step)
    else:
        _read_rules(given, step)
    for role in ("map_task", "reducer", "combiner", "partitioner", "until"):
        _check_function(function := getattr(step, role), role, described)
        problem = f"only a mapper may be `async def`: make the calls of `{role}` in a later step's"
        _require(not is_async(function), described, problem)
    for mapper in step.mappers:
        _check_function(mapper, "mapper", described)
    read_settings(given, step)
    return step


def check_signatures(step: Step) -> None:
    count = len(step.sources)
    if step.records is Records.TABLES:
        expected = [("reducer", step.reducer, ["table"] * count)]
        expected += [("mapper", each, ["table"]) for each in step.mappers]
        expected += [("combiner", step.combiner, ["table"])]
    else:
        expected = [("reducer", step.reducer, ["key", *["values"] * count])]
        expected += [("mapper", each, ["key", "value"]) for each in step.mappers]
    for role, function, names in expected:
        if function and not _takes(function, len(names)):
            each = f", with one for each of its {count} sources" * (role == "reducer" and count > 1)
            problem = f"the {role} is called as {role}({', '.join(names)}){each}"
            _require(False, step.described, f"{problem}, but takes other arguments")


def _takes(function: Function, count: int) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # a built-in that does not tell
        pass
    return True


def _read_rules(given: graph.Step, step: Step) -> None:
    step.map_task, step.partitioner = given.map_task, given.partitioner
    step.sort_values = given.sort_values
    rules = {
        "`sort_values` must be True or a function of a value": (
            isinstance(step.sort_values, bool) or callable(step.sort_values)
        ),
        "`map_task` stands in place of `mapper`: keep one of them": not (
            step.map_task and any(step.mappers)
        ),
        "`total_order` chooses the partitions: remove `partitioner`": not (
            step.total_order and step.partitioner
        ),
        "a combiner may run on part of the values, or never: give the step a `reducer` too": (
            step.reducer or not step.combiner
        ),
        "`partitioner` and `sort_values` do nothing without a `reducer`: add one, or remove them": (
            step.reduces or not (step.partitioner or step.sort_values)
        ),
    }
    for problem, holds in rules.items():
        _require(holds, step.described, problem)


def _read_table_rules(given: graph.TableStep, step: Step) -> None:
    step.records, described, count = Records.TABLES, step.described, len(step.sources)
    step.batch_rows = _whole_number(given.batch_rows, "batch_rows", described, 2**31 - 1)
    _require(step.reducer or not step.combiner, described, "a combiner needs a reducer")
    _check_choice(given.engine, Engine, "engine", described)
    step.engine = cast(Engine | None, given.engine)
    by: Any = given.by
    if by is None:
        problem = "give its key columns, as in by=['id'], or by=[] to make all rows one key"
        _require(not step.reduces, described, problem)
        return
    is_list = isinstance(by, list | tuple)
    for_each = by if is_list and by and not any(isinstance(n, str) for n in by) else [by] * count
    step.by = [[] if names in ([], ()) else _columns(names, "by", described) for names in for_each]
    rules = {
        f"`by` has {len(step.by)} lists, but the step has {count} sources": len(step.by) == count,
        "`by` must name as many columns for each source": len(set(map(len, step.by))) == 1,
        "with no reducer the sources become one table, so `by` must be one list": (
            step.reducer or all(names == step.by[0] for names in step.by)
        ),
    }
    for problem, holds in rules.items():
        _require(holds, described, problem)
    if not step.by[0]:
        step.reducers = 1


def _read_divisible(written: graph.Producer, given: graph.TableStep, step: Step) -> None:
    if given.divisible is None:
        return

    def identity(source: object) -> tuple[int, str | None]:
        return (
            (id(source.step), source.tag) if isinstance(source, graph.Tag) else (id(source), None)
        )

    def listed(sources: object) -> list[object]:
        return list(sources) if isinstance(sources, list | tuple) else [sources]

    own = [] if given is written or given.source is None else listed(given.source)
    sources = list(map(identity, [*listed(written.source), *own]))
    wanted = identity(given.divisible)
    rules = {
        "`divisible` says what a reducer may get: add a `reducer`, or leave it out": step.reducer,
        "`divisible` must be one of the very objects in `source`, as in source=[items, orders],"
        " divisible=items": wanted in sources,
        "`divisible` stands twice in `source`: read it through a second Input or step, and name"
        " one of the two": sources.count(wanted) < 2,
    }
    for problem, holds in rules.items():
        _require(holds, step.described, problem)
    step.divisible = sources.index(wanted)


def _columns(given: object, argument: str, described: str) -> list[str]:
    names = [given] if isinstance(given, str) else given
    if not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
        raise invalid_job(f"{described}: `{argument}` is a list of names, not {given!r:.80}")
    problem = f"`{argument}` must name at least one column, and each once"
    _require(0 < len(names) == len(set(names)), described, problem)
    return list(names)


def _whole_number(value: Any, argument: str, described: str, most: int) -> int:
    problem = f"{argument} must be a whole number from 1 to {most:,}, not {value!r}"
    _require(value is None or (type(value) is int and 1 <= value <= most), described, problem)
    return value or 0


def _check_function(value: object, argument: str, described: str) -> None:
    problem = f"`{argument}` must be a function, not {value!r:.80}"
    _require(value is None or callable(value), described, problem)


def _check_choice(value: object, kind: object, argument: str, described: str) -> None:
    problem = f"`{argument}` must be one of {', '.join(get_args(kind))}, not {value!r}"
    _require(value is None or value in get_args(kind), described, problem)


def _check_schema(value: object, argument: str, described: str) -> None:
    if value is not None:
        import pyarrow

        problem = f"`{argument}` must be a pyarrow.Schema: use pyarrow.schema(...)"
        _require(isinstance(value, pyarrow.Schema), described, problem)


def _require(condition: object, described: str, problem: str) -> None:
    if not condition:
        raise invalid_job(f"{described}: {problem}" if described else problem)
