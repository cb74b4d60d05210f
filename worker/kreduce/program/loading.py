"""Loads a job's code, once in each process, and in the version that the job began with."""

import importlib.util
import linecache
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import msgspec

from kreduce.api import graph, task_state
from kreduce.model.pulse import Pulse
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.settings import JobSettings
from kreduce.model.spec import Spec
from kreduce.observer import observed
from kreduce.program import children, requirements
from kreduce.program.job_errors import HOW_TO_SHIP, shipping_hint
from kreduce.program.kept_modules import Keeper, KeptModules
from kreduce.program.model import Program, invalid_job
from kreduce.program.packages import PackageCheck, Packages, installed_versions
from kreduce.program.preloading import ImportLog
from kreduce.storage import is_away

MODULE = "kreduce_job"  # what inline code is called, in every process, so that its classes pickle
# Makes a Program of whatever the job was written as. It gets the folder of the shipped files.
FrontEnd = Callable[[JobSettings, str | None], Program]


class CodeVersion(msgspec.Struct):
    """What the plan found, and all later tasks must have."""

    modules: KeptModules | None = None
    packages: Packages | None = None
    requirements: dict[str, str] = {}  # the version that pip chose for each

    def sources(self, spec: Spec) -> dict[str, bytes]:
        """All of the job's own source, by module. Its inline code has the name ""."""
        modules = self.modules.modules if self.modules else {}
        return {"": (spec.code or "").encode()} | {name: m.source for name, m in modules.items()}


class Loader:
    """`workspace` is a local folder of this process, inside one that the whole worker shares."""

    def __init__(
        self, settings: JobSettings, workspace: str, pulse: Pulse, front_end: FrontEnd
    ) -> None:
        self._front_end = front_end
        self.workspace = os.path.abspath(workspace)  # job code may change the working folder
        self._settings = settings
        self._home = settings.import_root or os.path.dirname(settings.script or "")
        self.pulse = pulse
        self._loaded: tuple[CodeVersion, Program] | None = None
        self._folder: str | None = None
        self._packages: PackageCheck | None = None
        self.import_path: list[str] = []  # as loading the job left it
        self.import_log: ImportLog | None = None
        self.preloaded: set[str] = set()  # modules that were imported for the job, ahead of it

    def load_first(self, folder: str | None) -> tuple[Program, CodeVersion]:
        """Loads the job for the plan, and notes its version. `folder` holds its shipped files."""
        version = CodeVersion()
        before = sys.modules.keys() - self.preloaded
        keeper = self._prepare(version, folder)
        if self.import_log:
            self.import_log.begin([each for each in (folder, self._home) if each])
        with observed():
            program = self._front_end(self._settings, folder)
        imported = keeper.finish_recording(self._settings.spec.code)
        used = imported | {name for name in sys.modules.keys() - before if "." not in name}
        version.modules = keeper.kept
        version.packages = Packages(installed_versions(), sorted(used), sorted(imported))
        self._packages = PackageCheck(version.packages, self.preloaded)
        return self._finish(version, program), version

    def load(self, version: CodeVersion, folder: str | None) -> Program:
        if self._loaded and self._loaded[0] == version and self._folder == folder:
            self._loaded = version, self._loaded[1]  # the same object is quicker to compare
            return self._loaded[1]
        self._prepare(version, folder)
        began_with = version.packages
        self._packages = PackageCheck(began_with, self.preloaded) if began_with else None
        try:
            with observed():
                program = self._front_end(self._settings, folder)
            return self._finish(version, program)
        finally:
            self.check_packages()  # a change is the likelier cause of an error

    def check_packages(self) -> None:
        """Refuses changed packages. It runs after each task, since a function may import one."""
        if self._packages:
            self._packages()

    def _prepare(self, version: CodeVersion, folder: str | None) -> Keeper:
        settings, spec = self._settings, self._settings.spec
        self._loaded = None
        if spec.requirements:
            shared = Path(self.workspace).parent
            version.requirements = requirements.provide(
                spec, version.requirements, shared, self.pulse
            )
        sys.path[:] = [path for path in sys.path if path != self._folder]
        if self._home:
            sys.path.insert(0, self._home)
        if folder:
            os.chdir(folder)
            sys.path.insert(0, folder)
        self._folder = folder
        self._prepare_child_processes(version)
        return _begin(settings, version, folder)

    def _finish(self, version: CodeVersion, program: Program) -> Program:
        self._prepare_child_processes(version)
        self._loaded, self.import_path = (version, program), [*sys.path]
        return program

    def _prepare_child_processes(self, version: CodeVersion) -> None:
        job = msgspec.msgpack.encode((self._settings, version, self._folder))
        children.prepare_child_processes(Path(self.workspace, "children"), MODULE, job)


def load_in_child(execute: bool) -> None:
    """Sets up an interpreter that job code has started. `execute` also runs the inline code."""
    if job := children.join_parent():
        kind = tuple[JobSettings, CodeVersion, str | None]
        settings, version, folder = msgspec.msgpack.decode(job, type=kind)
        if not any(isinstance(finder, Keeper) for finder in sys.meta_path):
            _begin(settings, version, folder)
        if execute:
            load_module(None, settings.spec.code, settings.script)


def _begin(settings: JobSettings, version: CodeVersion, folder: str | None) -> Keeper:
    task_state.params.clear()
    task_state.params.update(settings.spec.params)
    keeper = Keeper(version.modules, settings.spec.app, folder, settings.scratch)
    keeper.install()
    return keeper


class _BeforeMrjob:
    """An import hook that finds nothing: it makes this Python fit for mrjob."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "mrjob":
            from kreduce.program.mrjob_imports import supply_removed_modules

            supply_removed_modules()


def load_module(app: str | None, code: str | None, script: str | None) -> ModuleType:
    if _BeforeMrjob not in sys.meta_path:
        sys.meta_path.insert(0, _BeforeMrjob)
    graph.made.clear()
    try:
        module = _import(app) if app else _execute(code or "", script or "<spec.code>")
    except TaskError:
        raise
    except (Exception, SystemExit) as error:
        children.leave_if_forked(error)
        if isinstance(error, OSError) and is_away(error) and error.filename:
            raise
        raise _not_loaded(error) from None
    children.leave_if_forked(None)
    return module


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
    raise invalid_job(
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


def _not_loaded(error: BaseException) -> TaskError:
    import traceback

    report = traceback.TracebackException.from_exception(error)
    machinery = (os.path.dirname(__file__), importlib.__file__, "<frozen importlib")
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(machinery)]
    first_line = str(error).partition("\n")[0]
    message = f"the job cannot be loaded: {type(error).__name__}: {first_line}"
    message += shipping_hint(error)
    if isinstance(error, KeyError) and report.stack and "params[" in str(report.stack[-1].line):
        message += f": pass it with --param {error.args[0]}=VALUE, or in params"
    return TaskError(Reason.INVALID_JOB, message, traceback="".join(report.format()))
