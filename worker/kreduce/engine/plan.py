"""The PLAN task: checks the job and its output, lists the input, and makes the job's folders."""

import os
from contextlib import ExitStack
from typing import BinaryIO

from kreduce.engine import side_files
from kreduce.engine.input_plan import survey_input
from kreduce.engine.loading import Loader
from kreduce.engine.plan_file import Header, plan_path, write_plan
from kreduce.engine.program import Program
from kreduce.engine.splitting import cut_splits, default_reducers
from kreduce.output.folder import check_holds_no_input, check_output, staging_folder
from kreduce.output.staging import make_staging
from kreduce.protocol.coordinator_pb2 import Plan, Task
from kreduce.pulse import Pulse
from kreduce.reasons import Reason, TaskError
from kreduce.settings import JobSettings
from kreduce.spec import InputFormat, OutputFormat, Spec
from kreduce.storage import storage_at


def make_plan(settings: JobSettings, task: Task, pulse: Pulse, loader: Loader) -> Plan:
    """Writes nothing outside the workspace until all is known to be in order."""
    spec, capacity, workspace = settings.spec, max(1, task.capacity), loader.workspace
    with ExitStack() as stack:
        archive = digest = folder = None
        if settings.files:
            archive = stack.enter_context(_temporary_file(workspace))
            digest = side_files.pack(settings.files, archive)
            folder = side_files.unpack(archive, digest, workspace)
        replaces = check_output(settings)
        program, code = loader.load_first(folder)
        input_format, output_format = _formats(spec, program)
        reader, files = survey_input(spec.input, settings.root, input_format, pulse.advance)
        if replaces:
            check_holds_no_input(settings, (file.name for file in files))
        splits = cut_splits(reader, files, capacity, pulse.advance)

        path = plan_path(settings, task.id.attempt)
        storage = storage_at(path)
        storage.make_folder(os.path.dirname(path), parents=True)
        make_staging(settings.scratch, staging_folder(settings, task.id.attempt))
        if archive:
            archive.seek(0)
            with storage.create(f"{path}.files") as file:
                while data := archive.read(1 << 20):
                    file.write(data)
        header = Header(len(splits), input_format, output_format, digest, code, fenced=True)
        header.folder_columns = reader.folder_columns
        write_plan(path, header, splits)

    reducers = spec.reducers or default_reducers(files, capacity)
    steps = [
        Plan.Step(
            partitions=(step.partitions or reducers) if step.reduces else 0,
            samples=step.total_order and reducers > 1,
            rounds=step.rounds,
            until=step.until is not None,
        )
        for step in program.steps
    ]
    return Plan(splits=len(splits), steps=steps)


def _temporary_file(workspace: str) -> BinaryIO:
    import tempfile

    os.makedirs(workspace, exist_ok=True)
    return tempfile.TemporaryFile(dir=workspace)


def _formats(spec: Spec, program: Program) -> tuple[InputFormat | None, OutputFormat]:
    default_input: InputFormat | None = None if program.splitter else "lines"
    default_output: OutputFormat = "text" if program.output_schema is None else "parquet"
    input_format = spec.input.format or program.input_format or default_input
    output_format = spec.output.format or program.output_format or default_output
    problem = None
    if program.splitter and input_format:
        problem = "the job reads its input with its own splitter: leave input.format out"
    if output_format == "parquet" and spec.output.compression in ("bz2", "xz"):
        problem = (
            f"Parquet has no {spec.output.compression}: set output.compression to zstd or gzip"
        )
    if problem:
        raise TaskError(Reason.INVALID_JOB, problem)
    return input_format, output_format
