"""An MRJob class as a program: its steps, its properties, its options and its files."""

import inspect
import os
import re
from contextlib import suppress
from types import ModuleType
from typing import Any

from mrjob.conf import combine_jobconfs
from mrjob.job import MRJob
from mrjob.setup import parse_legacy_hash_path
from mrjob.step import MRStep
from mrjob.util import expand_path

from kreduce.hadoop import jobconf
from kreduce.hadoop.call import Filter
from kreduce.hadoop.command import Command, split_command
from kreduce.hadoop.jobconf import JobConf, invalid
from kreduce.hadoop.mrjob_conf import refuse_conf
from kreduce.hadoop.mrjob_script import Script
from kreduce.hadoop.steps import HadoopJob, HadoopStep, make_executable, program_for
from kreduce.model.reasons import Reason
from kreduce.model.settings import JobSettings
from kreduce.model.spec import MAX_STEPS
from kreduce.program.job_errors import job_error
from kreduce.program.model import Function, Program

# With more fields than any line has, the whole line is sorted, as by mrjob's own runners.
_SORT_VALUES = {
    "stream.num.map.output.key.fields": "1000000000",
    jobconf.PARTITIONER: "KeyFieldBasedPartitioner",
    jobconf.PARTITIONER_OPTIONS: "-k1,1",
}


def find_job_class(module: ModuleType) -> Any:
    classes = {
        name: each
        for name, each in vars(module).items()
        if isinstance(each, type) and issubclass(each, MRJob) and each is not MRJob
    }
    last = {
        each for each in classes.values() if not set(each.__subclasses__()) & {*classes.values()}
    }
    if len(classes) > 1:
        with suppress(OSError, TypeError):
            run = re.findall(r"^[^#\n]*?(\w+)(?:\(\))?\.run\(\)", inspect.getsource(module), re.M)
            last = {classes[name] for name in run if name in classes} or last
    if len(last) > 1:
        names = " and ".join(sorted(each.__name__ for each in last))
        raise invalid(f"the job has both {names}: call run() on one of them, under __main__")
    return next(iter(last), None)


class Launch:
    """What mrjob would hand to a runner."""

    def __init__(self, job_class: Any, args: list[str]) -> None:
        self.job_class = job_class
        old = hasattr(job_class, "configure_options")
        if old and job_class.configure_args is MRJob.configure_args:
            raise invalid(
                f"{job_class.__name__} has mrjob 0.5's configure_options: rename it to "
                "configure_args, and add_passthrough_option to add_passthru_arg"
            )
        try:
            self._read(job_class(args))
        except (Exception, SystemExit) as error:
            failure = job_error(error, job_class.__name__, str)
            if failure.reason == Reason.JOB_ERROR and "argparse.py" in failure.traceback:
                raise invalid(f"{job_class.__name__}: {error} (its options go after --)") from None
            failure.reason = Reason.INVALID_JOB
            raise failure from None

    def _read(self, job: Any) -> None:
        asked = {**vars(job.options), **job._non_option_kwargs(), **job._job_kwargs()}
        self._check(job, asked)
        self.environment: dict[str, str] = asked["cmdenv"] or {}
        self.files: dict[str, str] = {}  # name in the working folder -> path
        for path in asked["upload_files"]:
            self._ship(parse_legacy_hash_path("file", path))
        self.args = [self._ship(a) if isinstance(a, dict) else a for a in asked["extra_args"]]
        self.steps = [step.description(number) for number, step in enumerate(job.steps())]
        self.user_code = list(map(_user_code, job.steps()))
        self.confs = [self._conf(asked, step) for step in self.steps]

    def _ship(self, file: dict[str, str]) -> str:
        name = file["name"] or os.path.basename(file["path"])
        self.files[name] = expand_path(file["path"])
        return name

    def _conf(self, asked: dict[str, Any], step: dict[str, Any]) -> JobConf:
        classes = {
            jobconf.PARTITIONER: asked["partitioner"],
            jobconf.INPUT_FORMAT: asked["hadoop_input_format"],
            jobconf.OUTPUT_FORMAT: asked["hadoop_output_format"],
        }
        layers = classes, asked["jobconf"], step.get("jobconf")
        return JobConf(_SORT_VALUES if asked["sort_values"] else {}, *map(combine_jobconfs, layers))

    def _check(self, job: Any, asked: dict[str, Any]) -> None:
        name, steps = self.job_class.__name__, job.steps()
        if not 0 < len(steps) <= MAX_STEPS:
            raise invalid(f"{name} has {len(steps)} steps: it may have 1 to {MAX_STEPS}")
        for number, step in enumerate(steps, 1):
            if not isinstance(step, MRStep):
                kind = type(step).__name__
                raise invalid(f"step {number} of {name} is a {kind}: only MRStep is supported")
            if number > 1 and step["mapper_raw"]:
                raise invalid(f"step {number} of {name} has mapper_raw: only the first may")
        if asked["args"]:
            raise invalid(f"{asked['args'][0]} is no option of {name}: input goes before --")
        unsupported = {
            "ARCHIVES (--archives)": asked["upload_archives"],
            "DIRS (--dirs)": asked["upload_dirs"],
            "--py-files": asked["py_files"],
            "--setup": asked["setup"],
            "--output-dir": asked["output_dir"],
            "--conf-path": asked["conf_paths"],
        }
        for method in ("run_mapper", "run_combiner", "run_reducer"):
            unsupported[f"its own {method}()"] = getattr(type(job), method) != getattr(
                MRJob, method
            )
        for what in filter(unsupported.get, unsupported):
            raise invalid(f"{name} uses {what}, which is not supported: see docs/migrating.md")


def _user_code(step: Any) -> dict[str, list[Function | str]]:
    """A step's functions and commands, such as `mapper_init` and `mapper_cmd`, by role."""
    found: dict[str, list[Function | str]] = {}
    for name, given in sorted(step._steps.items()):
        if given and (role := name.partition("_")[0]) in ("mapper", "combiner", "reducer"):
            found.setdefault(role, []).append(given)
    return found


def _plain_methods(launch: Launch) -> list[str]:
    """mrjob calls a method of the job's only if a step has it, or MRJob has one of that name."""
    given = (each for step in launch.user_code for own in step.values() for each in own)
    reserved = set(dir(MRJob)) - {getattr(each, "__name__", "") for each in given}
    classes = launch.job_class.__mro__
    if any(
        each not in MRJob.__mro__ and each.__module__ != classes[0].__module__ for each in classes
    ):
        return []  # a base class from elsewhere may call anything
    return [
        f"{each.__name__}.{name}"
        for each in classes
        for name in vars(each)
        if name not in reserved and "__" not in name
    ]


def mrjob_program(job_class: Any, settings: JobSettings, folder: str | None) -> Program:
    launch = Launch(job_class, settings.spec.args)
    refuse_conf(settings.spec.args)
    make_executable(folder)
    for name in launch.files:
        if not os.path.exists(name):
            raise invalid(f"{job_class.__name__} needs {name}: ship it with --file or filesFrom")
    steps = [_step(launch, number, settings.spec.reducers) for number in range(len(launch.steps))]
    whole_files = "input_manifest" in launch.steps[0]
    ignored = [name for conf in launch.confs for name in conf.ignored]
    job = HadoopJob(steps, launch.environment, "file://{}".format, ignored, whole_files=whole_files)
    job.plain_methods = _plain_methods(launch)
    return program_for(job, settings)


def _step(launch: Launch, number: int, reducers: int | None) -> HadoopStep:
    step, conf = launch.steps[number], launch.confs[number]
    if (own := conf.number(jobconf.REDUCES)) is not None:
        reducers = own  # the job may depend on it
    if "reducer" not in step:
        reducers = 0
    mapper, combiner, reducer = (
        _filter(launch, number, role) for role in ("mapper", "combiner", "reducer")
    )
    return HadoopStep(conf, mapper, combiner, reducer, reducers, launch.user_code[number])


def _filter(launch: Launch, number: int, role: str) -> Filter | None:
    step = launch.steps[number]
    if role not in step:
        return None
    if command := step[role].get("command"):
        return Command(split_command(command, escapes=True), launch.environment)
    script = Script(launch.job_class, launch.args, number, "input_manifest" in step)
    if not (command := step[role].get("pre_filter")):
        return script
    # It is shell text, and most often grep, whose status is 1 if nothing matches.
    before = Command(["/bin/sh", "-c", command], launch.environment, good=(0, 1))
    return lambda blocks, call: script(before(blocks, call), call, numbered=False)
