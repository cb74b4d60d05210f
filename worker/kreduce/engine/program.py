"""Turns the names of a job's module into a checked list of steps."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, get_args

import kreduce
from kreduce.engine.near_misses import find_near_miss
from kreduce.reasons import Reason, TaskError
from kreduce.spec import MAX_STEPS, InputFormat, OutputFormat

_FUNCTIONS = ("mapper", "map_task", "reducer", "combiner", "partitioner")
_STEP_NAMES = (*_FUNCTIONS, "total_order", "sort_values")
_JOB_NAMES = ("steps", "splitter", "input_format", "output_format", "output_schema")

Function = Callable[..., Any]


@dataclass(frozen=True)
class Step:
    mapper: Function | None = None
    map_task: Function | None = None
    reducer: Function | None = None
    combiner: Function | None = None
    partitioner: Function | None = None
    total_order: bool = False
    sort_values: bool | Function = False
    rounds: int = 0  # a Repeat's at_most; 0 for a plain step
    until: Function | None = None
    # For adapters, in place of reducer and combiner: they get all of a task's (key, values).
    reduce_task: Function | None = None
    combine_task: Function | None = None
    partitions: int = 0  # for adapters, in place of spec.reducers

    @property
    def reduces(self) -> bool:
        return self.reducer is not None or self.reduce_task is not None or self.total_order


@dataclass(frozen=True)
class Program:
    steps: tuple[Step, ...]  # the last is never repeated
    splitter: Function | None = None
    input_format: InputFormat | None = None
    output_format: OutputFormat | None = None
    output_schema: Any = None
    begin_task: Function | None = None  # for adapters: gets each Attempt before it runs


def program_of(module: ModuleType) -> Program:
    names = {name: getattr(module, name, None) for name in (*_STEP_NAMES, *_JOB_NAMES)}
    names = {name: value for name, value in names.items() if value is not None}
    own_step = {name: names.pop(name) for name in _STEP_NAMES if name in names}
    possible = _JOB_NAMES if "steps" in names else (*_STEP_NAMES, *_JOB_NAMES)
    if miss := find_near_miss(module, [name for name in possible if not hasattr(module, name)]):
        raise invalid_job(
            f"the job defines `{miss[0]}`, which kreduce never calls: name it `{miss[1]}`"
        )
    if not names and not own_step:
        raise invalid_job("the job defines none of mapper, map_task, reducer and steps")
    if "steps" in names and own_step:
        name = next(iter(own_step))
        raise invalid_job(
            f"the job defines both `steps` and `{name}`: "
            f"give that another name, and pass it as kreduce.Step({name}=...)"
        )
    steps = _steps(names.pop("steps")) if "steps" in names else [_step(own_step, "")]
    if steps[-1].rounds:
        steps.append(Step())
    program = Program(tuple(steps), **names)
    _check_formats(program)
    return program


def _steps(steps: object) -> list[Step]:
    if not isinstance(steps, list | tuple) or not steps:
        raise invalid_job(f"`steps` must be a list of kreduce.Step and Repeat, not {steps!r}")
    if len(steps) > MAX_STEPS:
        message = f"a job may have {MAX_STEPS} steps, not {len(steps)}: use kreduce.Repeat"
        raise TaskError(Reason.LIMIT_EXCEEDED, message)
    return [_listed(item, f"step {number}: ") for number, item in enumerate(steps, 1)]


def _listed(item: object, where: str) -> Step:
    if isinstance(item, kreduce.Step):
        return _step(vars(item), where)
    if not isinstance(item, kreduce.Repeat):
        raise invalid_job(f"{where}expected a kreduce.Step or kreduce.Repeat, not {item!r}")
    if not isinstance(item.step, kreduce.Step):
        raise invalid_job(f"{where}kreduce.Repeat takes one kreduce.Step, not {item.step!r}")
    if type(item.at_most) is not int or not 1 <= item.at_most < 2**31:
        raise invalid_job(f"{where}at_most must be a whole number from 1, not {item.at_most!r}")
    return _step({**vars(item.step), "rounds": item.at_most, "until": item.until}, where)


def _step(names: Mapping[str, Any], where: str) -> Step:
    step = Step(**names)
    for name in (*_FUNCTIONS, "until"):
        if names.get(name) is not None and not callable(names[name]):
            raise invalid_job(f"{where}`{name}` must be a function, not {names[name]!r:.80}")
    if not isinstance(step.total_order, bool):
        raise invalid_job(
            f"{where}`total_order` must be True or False, not {step.total_order!r:.80}"
        )
    if not isinstance(step.sort_values, bool) and not callable(step.sort_values):
        raise invalid_job(f"{where}`sort_values` must be True or a function of a value")
    if step.mapper and step.map_task:
        raise invalid_job(f"{where}`map_task` stands in place of `mapper`: keep one of them")
    if step.total_order and step.partitioner:
        raise invalid_job(f"{where}`total_order` chooses the partitions: remove `partitioner`")
    return step


def _check_formats(program: Program) -> None:
    for name, kind in (("input_format", InputFormat), ("output_format", OutputFormat)):
        if (value := getattr(program, name)) not in (None, *get_args(kind)):
            raise invalid_job(f"`{name}` must be one of {', '.join(get_args(kind))}, not {value!r}")
    if program.splitter is not None and not callable(program.splitter):
        raise invalid_job(f"`splitter` must be a function, not {program.splitter!r:.80}")
    if program.splitter and program.input_format:
        raise invalid_job("`splitter` stands in place of `input_format`: keep one of them")
    if program.output_schema is not None:
        import pyarrow

        if not isinstance(program.output_schema, pyarrow.Schema):
            raise invalid_job("`output_schema` must be a pyarrow.Schema: use pyarrow.schema(...)")


def invalid_job(message: str) -> TaskError:
    return TaskError(Reason.INVALID_JOB, message)
