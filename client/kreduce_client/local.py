"""Runs a job on this machine."""

import contextlib
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from kreduce.model.given_tables import folder_in
from kreduce.model.quantity import parse_size
from kreduce.model.settings import JobSettings, resolve
from kreduce.worker import limits
from kreduce_client import bars
from kreduce_client.dates import with_day
from kreduce_client.errors import UsageError, say
from kreduce_client.job import Job
from kreduce_client.request import JobRequest, set_field, set_paths, to_spec
from kreduce_operator.local.job import ListenError, LocalJob, Outcome
from kreduce_operator.local.run import run_job

if TYPE_CHECKING:
    from kreduce_client.output_table import Part
    from kreduce_operator.coordinator.progress import Progress


class LocalRun(Job):
    outcome: Outcome

    def __init__(self, request: JobRequest, listen: str | None = None) -> None:
        """A job without an output path gets a temporary one, which goes with this object."""
        self._listen, fields = listen, with_day(request.fields, request.day)
        if not (request.has_all_files or request.files):
            name = fields["filesFrom"]
            raise UsageError(
                f"the ConfigMap {name} is not in the manifest: give its files with --file"
            )
        self._workers = fields.setdefault("workers", limits.cpus())
        if self._workers == 0:
            if not listen:
                raise UsageError(
                    "with --workers 0 nobody would do the work: add --listen HOST:PORT"
                )
            del fields["workers"]
        self._home = self._temporary(tempfile.mkdtemp(prefix="kreduce-"))
        # Only the command listens, and it reads no output but a temporary one.
        self._receipt = "" if listen else f"{self._home}/.receipt"
        self.is_temporary = "path" not in (fields.get("output") or {})
        if self.is_temporary:
            where = "." if listen else self._home  # other machines see no temporary folder
            set_field(
                fields, "output.path", self._temporary(tempfile.mkdtemp("", ".output-", where))
            )
        self.spec = to_spec(fields)
        for name, step in self.spec.steps.items():
            _memory_limit(step.resources, f"steps.{name}.")
        if self.spec.suspend:
            raise UsageError("the job is suspended, and only a cluster can resume it")
        self.output = resolve(os.getcwd(), self.spec.output.path).rstrip("/")
        if request.tables:  # last, since a stream can be read only once
            from kreduce_client.table_files import write_tables

            folder = folder_in(self._home, os.urandom(16).hex())
            for input, names in write_tables(request.tables, folder).items():
                set_paths(fields, input, [f"{folder}/{name}" for name in names])
            self.spec = to_spec(fields)
        self._request = request._replace(tables={})  # the caller may want their memory back

    def _temporary(self, folder: str) -> str:
        weakref.finalize(self, shutil.rmtree, folder := os.path.abspath(folder), ignore_errors=True)
        return folder

    def _settings(self) -> JobSettings:
        storage, request = self.spec.storage, self._request
        settings = JobSettings(
            uid=os.urandom(8).hex(),
            spec=self.spec,
            root=os.getcwd(),
            scratch_root=self._home,
            script=request.script,
            import_root=request.import_root,
            receipt=self._receipt,
        )
        if storage.scratch or storage.keep or self._listen:  # others see no temporary folder
            settings.scratch_root = settings.resolve(storage.scratch or ".kreduce").rstrip("/")
        else:
            settings.is_scratch_temporary = True
        if request.files:
            os.mkdir(folder := f"{self._home}/files")
            settings.files = folder
            for name, source in request.files.items():
                if isinstance(source, bytes):
                    Path(folder, name).write_bytes(source)
                else:
                    Path(folder, name).symlink_to(os.path.abspath(source))  # the plan copies it
        return settings

    def execute(
        self,
        watch: bars.Watch,
        output: int | None,
        interrupts: Callable[[], int] = lambda: 0,
        has_debugger: bool = False,
    ) -> None:
        """Runs the job to its end. `output` is a descriptor for what tasks print."""
        job = LocalJob(
            settings=self._settings(),
            folder=self._home,
            workers=self._workers,
            memory=_memory_limit(self.spec.resources),
            say=say,
            variables=self._request.variables,
            listen=self._listen,
            watch=watch,
            output=output,
            interrupts=interrupts,
            has_debugger=has_debugger,
        )
        try:
            self.outcome = run_job(job)
        except ListenError as error:
            raise UsageError(str(error)) from error
        finally:  # a notebook may keep this object for long, and needs only the output
            for left in Path(self._home).glob("[!.]*"):
                shutil.rmtree(left, ignore_errors=True)

    def _progress(self) -> "Progress":
        return self.outcome.progress

    def _await_end(self) -> str:
        return self.outcome.reason

    def cancel(self) -> None:
        """It has ended before its caller gets it."""

    def _parts(self, name: str) -> Iterator["Part"]:
        from kreduce.output.receipt import read_receipt
        from kreduce.transfer.job_files import own_output
        from kreduce_client.output_table import parts_among

        folder, receipt = f"{self.output}/{name}".rstrip("/"), read_receipt(self._receipt)
        yield from parts_among(own_output(folder, receipt, name))
        own_output(folder, receipt, name)  # it may have been replaced meanwhile

    def __repr__(self) -> str:
        return f"<kreduce job on this machine: {self.phase}, with its output in {self.output}>"


def run_here(request: JobRequest, listen: str | None) -> LocalRun:
    """Runs a job in this thread, which takes the signals that stop it."""
    run = LocalRun(request, listen)
    with contextlib.ExitStack() as display:
        watch = display.enter_context(bars.following())
        run.execute(
            watch, display.enter_context(bars.above_bars()) if sys.stderr.isatty() else None
        )
    return run


def run_with_debugger(request: JobRequest) -> LocalRun:
    """Runs a job's tasks in this very process. No bars are drawn over the debugger's prompt."""
    if (run := LocalRun(request)).spec.cache:
        say("a run with --pdb neither reads nor writes the cache")
        run.spec.cache = None
    run.execute(lambda _: None, None, has_debugger=True)
    return run


def run_beside(request: JobRequest) -> LocalRun:
    """Runs a job in another thread, since this one may have an event loop, as a notebook's has."""
    from concurrent.futures import ThreadPoolExecutor, wait

    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # we say what went wrong ourselves
    run, interrupts = LocalRun(request), 0
    seen: list[Progress] = []
    with bars.following() as watch, bars.above_bars() as output, ThreadPoolExecutor(1) as thread:
        running = thread.submit(run.execute, seen.append, output, lambda: interrupts)
        while seen or not running.done():
            try:
                wait([running], timeout=0.2)
                if count := len(seen):
                    watch(seen[count - 1])
                    del seen[:count]
            except KeyboardInterrupt:
                interrupts += 1
        running.result()
    if interrupts:
        raise KeyboardInterrupt
    return run


def _memory_limit(resources: object, owner: str = "") -> int | None:
    match resources:
        case {"limits": {"memory": size}}:
            try:
                return parse_size(size)
            except ValueError as error:
                raise UsageError(f"{owner}resources.limits.memory: {error}") from error
    return None
