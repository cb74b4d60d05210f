"""Loads a job's module, and turns its names into a checked list of steps."""

import importlib.util
import linecache
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, get_args

import kreduce
from kreduce.engine.job_errors import HOW_TO_SHIP, shipping_hint
from kreduce.engine.near_misses import find_near_miss
from kreduce.reasons import Reason, TaskError
from kreduce.settings import JobSettings
from kreduce.spec import MAX_STEPS, InputFormat, OutputFormat

MODULE = "kreduce_job"  # what inline code is called, in every process, so that its classes pickle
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


_loaded: tuple[tuple[object, ...], str | None, Program] | None = None


def load_program(settings: JobSettings, folder: str | None = None) -> Program:
    """The job, loaded once a process. `folder` holds its files, and becomes the working folder."""
    global _loaded
    spec = settings.spec
    identity = (settings.uid, spec.app, spec.code, spec.streaming, folder)
    if _loaded and _loaded[0] == identity:
        return _loaded[2]
    if _loaded and _loaded[1]:
        _forget_modules(_loaded[1])  # the job was planned again, and its files have changed
    kreduce.params.clear()
    kreduce.params.update(spec.params)
    if settings.script:
        sys.path.insert(0, os.path.dirname(settings.script))
    if folder:
        os.chdir(folder)
        sys.path.insert(0, folder)
    program = _program(settings, folder)
    _loaded = identity, folder, program
    return program


def _program(settings: JobSettings, folder: str | None) -> Program:
    spec = settings.spec
    if spec.streaming is not None:
        from kreduce.streaming.hadoop import streaming_program

        return streaming_program(settings, folder)
    module = load_module(spec.app, spec.code, settings.script)
    if "mrjob.job" in sys.modules:
        from kreduce.streaming.mrjob_job import find_job_class, mrjob_program

        if job_class := find_job_class(module):
            return mrjob_program(job_class, settings, folder)
    if spec.args:
        raise _invalid("only an MRJob takes options after -- (args): use --param, or params")
    return program_of(module)


class _BeforeMrjob:
    """An import hook that finds nothing: it makes this Python fit for mrjob."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "mrjob":
            from kreduce.streaming.mrjob_imports import supply_removed_modules

            supply_removed_modules()


def load_module(app: str | None, code: str | None, script: str | None) -> ModuleType:
    if _BeforeMrjob not in sys.meta_path:
        sys.meta_path.insert(0, _BeforeMrjob)
    try:
        return _import(app) if app else _execute(code or "", script or "<spec.code>")
    except TaskError:
        raise
    except (Exception, SystemExit) as error:
        raise _not_loaded(error) from None


def program_of(module: ModuleType) -> Program:
    names = {name: getattr(module, name, None) for name in (*_STEP_NAMES, *_JOB_NAMES)}
    names = {name: value for name, value in names.items() if value is not None}
    own_step = {name: names.pop(name) for name in _STEP_NAMES if name in names}
    possible = _JOB_NAMES if "steps" in names else (*_STEP_NAMES, *_JOB_NAMES)
    if miss := find_near_miss(module, [name for name in possible if not hasattr(module, name)]):
        raise _invalid(
            f"the job defines `{miss[0]}`, which kreduce never calls: name it `{miss[1]}`"
        )
    if not names and not own_step:
        raise _invalid("the job defines none of mapper, map_task, reducer and steps")
    if "steps" in names and own_step:
        name = next(iter(own_step))
        raise _invalid(
            f"the job defines both `steps` and `{name}`: "
            f"give that another name, and pass it as kreduce.Step({name}=...)"
        )
    steps = _steps(names.pop("steps")) if "steps" in names else [_step(own_step, "")]
    if steps[-1].rounds:
        steps.append(Step())
    program = Program(tuple(steps), **names)
    _check_formats(program)
    return program


def _import(app: str) -> ModuleType:
    bundled = f"kreduce_apps.{app}"
    if app.isidentifier() and importlib.util.find_spec(bundled):
        return importlib.import_module(bundled)
    try:
        return importlib.import_module(app)
    except ModuleNotFoundError as error:
        if not f"{app}.".startswith(f"{error.name}."):
            raise
    import pkgutil

    apps = pkgutil.iter_modules(importlib.import_module("kreduce_apps").__path__)
    raise _invalid(
        f"{app!r} is neither a module nor a bundled app "
        f"({', '.join(found.name for found in apps)}): {HOW_TO_SHIP}"
    )


def _execute(code: str, file: str) -> ModuleType:
    code = code.removeprefix("\ufeff")
    linecache.cache[file] = (len(code), None, [f"{line}\n" for line in code.split("\n")], file)
    module = sys.modules[MODULE] = ModuleType(MODULE)
    module.__file__ = file
    exec(compile(code, file, "exec", dont_inherit=True), vars(module))
    return module


def _forget_modules(folder: str) -> None:
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__file__", "")).startswith(f"{folder}/"):
            del sys.modules[name]
    sys.path[:] = [path for path in sys.path if path != folder]


def _not_loaded(error: BaseException) -> TaskError:
    import traceback

    report = traceback.TracebackException.from_exception(error)
    machinery = (__file__, importlib.__file__, "<frozen importlib")
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(machinery)]
    first_line = str(error).partition("\n")[0]
    message = f"the job cannot be loaded: {type(error).__name__}: {first_line}"
    message += shipping_hint(error)
    if isinstance(error, KeyError) and report.stack and "params[" in str(report.stack[-1].line):
        message += f": pass it with --param {error.args[0]}=VALUE, or in params"
    return TaskError(Reason.INVALID_JOB, message, traceback="".join(report.format()))


def _steps(steps: object) -> list[Step]:
    if not isinstance(steps, list | tuple) or not steps:
        raise _invalid(f"`steps` must be a list of kreduce.Step and kreduce.Repeat, not {steps!r}")
    if len(steps) > MAX_STEPS:
        message = f"a job may have {MAX_STEPS} steps, not {len(steps)}: use kreduce.Repeat"
        raise TaskError(Reason.LIMIT_EXCEEDED, message)
    return [_listed(item, f"step {number}: ") for number, item in enumerate(steps, 1)]


def _listed(item: object, where: str) -> Step:
    if isinstance(item, kreduce.Step):
        return _step(vars(item), where)
    if not isinstance(item, kreduce.Repeat):
        raise _invalid(f"{where}expected a kreduce.Step or kreduce.Repeat, not {item!r}")
    if not isinstance(item.step, kreduce.Step):
        raise _invalid(f"{where}kreduce.Repeat takes one kreduce.Step, not {item.step!r}")
    if type(item.at_most) is not int or not 1 <= item.at_most < 2**31:
        raise _invalid(f"{where}at_most must be a whole number from 1, not {item.at_most!r}")
    return _step({**vars(item.step), "rounds": item.at_most, "until": item.until}, where)


def _step(names: Mapping[str, Any], where: str) -> Step:
    step = Step(**names)
    for name in (*_FUNCTIONS, "until"):
        if names.get(name) is not None and not callable(names[name]):
            raise _invalid(f"{where}`{name}` must be a function, not {names[name]!r:.80}")
    if not isinstance(step.total_order, bool):
        raise _invalid(f"{where}`total_order` must be True or False, not {step.total_order!r:.80}")
    if not isinstance(step.sort_values, bool) and not callable(step.sort_values):
        raise _invalid(f"{where}`sort_values` must be True or a function of a value")
    if step.mapper and step.map_task:
        raise _invalid(f"{where}`map_task` stands in place of `mapper`: keep one of them")
    if step.total_order and step.partitioner:
        raise _invalid(f"{where}`total_order` chooses the partitions: remove `partitioner`")
    return step


def _check_formats(program: Program) -> None:
    for name, kind in (("input_format", InputFormat), ("output_format", OutputFormat)):
        if (value := getattr(program, name)) not in (None, *get_args(kind)):
            raise _invalid(f"`{name}` must be one of {', '.join(get_args(kind))}, not {value!r}")
    if program.splitter is not None and not callable(program.splitter):
        raise _invalid(f"`splitter` must be a function, not {program.splitter!r:.80}")
    if program.splitter and program.input_format:
        raise _invalid("`splitter` stands in place of `input_format`: keep one of them")
    if program.output_schema is not None:
        import pyarrow

        if not isinstance(program.output_schema, pyarrow.Schema):
            raise _invalid("`output_schema` must be a pyarrow.Schema: use pyarrow.schema(...)")


def _invalid(message: str) -> TaskError:
    return TaskError(Reason.INVALID_JOB, message)
