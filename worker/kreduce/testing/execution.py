"""Runs a loaded job's real tasks in this process, between formats that lie in memory."""

import io
import math
import os
import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from kreduce import formats
from kreduce.api import task_state
from kreduce.core import encode_key
from kreduce.formats import format_named
from kreduce.formats.interface import FileFormat
from kreduce.model import spec
from kreduce.model.formats import DEFAULT_INPUT
from kreduce.model.pulse import Pulse
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.settings import JobSettings
from kreduce.program.loading import CodeVersion, Loader
from kreduce.program.model import Function, Input, Program, Records, Source, invalid_job
from kreduce.protocol.coordinator_pb2 import Report, Task
from kreduce.testing.memory_formats import (
    SPLITS,
    GivenPairs,
    GivenTable,
    Pair,
    Pickles,
    read_pickles,
)
from kreduce.worker.runner import TaskRunner
from kreduce_operator.local.in_process import run_in_process
from kreduce_operator.scheduler.scheduler import Scheduler

_PARTITIONS = 3


class _Loaded(Loader):
    """Leaves the caller's imports and working folder alone."""

    program: Program

    def load_first(self, folder: str | None) -> tuple[Program, CodeVersion]:
        return self.program, CodeVersion()

    def load(self, version: CodeVersion, folder: str | None) -> Program:
        return self.program


def execute(
    program: Program, inputs: Mapping[str, Any]
) -> tuple[dict[str, list[Pair]], dict[str, float]]:
    """An input is a list of pairs or a pyarrow.Table. Returns each output, and the counters."""
    needed = {input.name for input in program.inputs if not input.items}
    if not needed <= set(inputs) <= {input.name for input in program.inputs}:
        example = ", ".join(f"{name!r}: [...]" for name in sorted(needed))
        raise invalid_job(f"give the records of each input that the job reads: {{{example}}}")
    _choose_partitions(program)
    _keep_the_real_open()
    with TemporaryDirectory(prefix="kreduce-") as folder:
        own = _use_memory_formats(program, inputs, folder)
        formats.loaded |= own
        try:
            counters = _run(program, _settings(Path(folder), inputs))
        finally:
            for name in own:
                del formats.loaded[name]
        outputs = {o.name: [*read_pickles(Path(folder, "out", o.name))] for o in program.outputs}
    return outputs, {name: n for name, n in counters.items() if not name.startswith("kreduce.")}


def _keep_the_real_open() -> None:
    """A test may have put a mock in place of `open`, which is meant for its job alone."""
    for name, module in list(sys.modules.items()):
        if name.startswith("kreduce."):
            vars(module).setdefault("open", io.open)


def _run(program: Program, settings: JobSettings) -> dict[str, float]:
    (pulse := Pulse()).extend_lease(math.inf)
    loader = _Loaded(settings, f"{settings.root}/workspace", pulse, lambda *_: program)
    loader.program = program
    runner, scheduler = (
        TaskRunner(settings, pulse, 1 << 40, loader),
        Scheduler(settings.spec, None, 0),
    )

    def run_task(task: Task) -> Report:
        task.most_pieces = 0  # a failing call is raised at once, and never tried again
        try:
            return Report(id=task.id, result=runner.attempt(task))
        except TaskError as error:
            failure = error.raised or error
        raise failure  # outside the `except`, so that it arrives with no context of ours

    if _has_running_loop():  # as in a notebook. An async mapper needs a loop of its own
        with ThreadPoolExecutor(1) as thread:
            thread.submit(run_in_process, scheduler, run_task).result()
    else:
        run_in_process(scheduler, run_task)
    if (verdict := scheduler.verdict) and not verdict.succeeded:
        raise TaskError(Reason(verdict.reason), verdict.message)
    return scheduler.history.counters()


def _has_running_loop() -> bool:
    with suppress(KeyError, RuntimeError):
        return bool(sys.modules["asyncio"].get_running_loop())
    return False


def _settings(folder: Path, inputs: Mapping[str, Any]) -> JobSettings:
    given = {}
    for name, records in inputs.items():
        (place := folder / f"in-{name}").mkdir()
        for number in range(count := max(1, min(SPLITS, len(records)))):
            (place / f"{number}-of-{count}").write_bytes(b".")
        given[name] = spec.InputSpec(paths=[place.name], split_size=1)
    job = spec.Spec(
        code="",
        input=given.pop("", None),
        inputs=given,
        output=spec.OutputSpec(path="out"),
        params=dict(task_state.params),
        reducers=_PARTITIONS,
    )
    root, uid = str(folder), os.urandom(8).hex()
    return JobSettings(uid=uid, spec=job, root=root, scratch_root=root, is_scratch_temporary=True)


def _choose_partitions(program: Program) -> None:
    """A Step's pairs stay in the order that one reducer gives, so that tests can compare lists."""
    for step in program.steps:
        if step.reducers == 1 or step.partitioner:
            step.reducers = step.reducers or 1
            continue
        step.reducers = 0
        if step.records is Records.PAIRS and step.reducer and not step.total_order:
            step.partitioner = _around_the_first_key()


def _around_the_first_key() -> Function:
    first: list[bytes] = []

    def partition(key: Any, count: int) -> int:
        first[:] = first or [encode_key(key)]
        return 1 + (encode_key(key) > first[0]) - (encode_key(key) < first[0])

    return partition


def _use_memory_formats(
    program: Program, inputs: Mapping[str, Any], folder: str
) -> dict[str, FileFormat]:
    """Changes the program, and returns the formats by their names, which are this run's own."""
    own: dict[str, FileFormat] = {folder: Pickles(folder)}
    for output in program.outputs:
        output.format, output.compression, output.schema = folder, None, None
        output.partition_by, output.max_size, output.writer, output.extension = [], 0, None, ""
    reads = [(step, source.origin) for step in program.steps for source in step.sources]
    in_memory: dict[object, Input] = {}
    needed = {input.name for input in program.inputs if not input.items}
    for number, input in enumerate(program.inputs):
        if input.items and (input.name not in inputs or input.name in needed):
            continue
        readers = [s for s, each in reads if isinstance(each, Input) and each.name == input.name]
        is_read_again = len(readers) > 1 or readers[0].total_order
        name = f"{folder}/{number}"
        own[name] = _format_for(name, input, inputs[input.name], is_read_again)
        in_memory[input] = replace(input, format=name, splitter=None, items=None)
    for step in program.steps:
        step.sources = [
            Source(in_memory[each.origin]) if each.origin in in_memory else each
            for each in step.sources
        ]
    return own


def _format_for(name: str, input: Input, records: Any, is_read_again: bool) -> FileFormat:
    if not isinstance(records, list):
        return GivenTable(name, records)
    is_empty_list = input.is_side and not (
        records or format_named(input.format or DEFAULT_INPUT).is_table
    )
    has_rows = all(isinstance(value, dict) for _, value in records) and not is_empty_list
    if not (input.options or (input.as_tables and has_rows)):
        return GivenPairs(name, records, is_read_again)
    return GivenTable(
        name, table_from((None, v) if isinstance(v, dict) else (k, v) for k, v in records)
    )


def table_from(pairs: Iterable[Pair]) -> Any:
    from kreduce.arrow.pair_tables import batches_of_pairs
    from kreduce.arrow.tables import table_of

    return table_of(list(batches_of_pairs(pairs)))
