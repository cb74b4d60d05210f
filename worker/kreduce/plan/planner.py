"""The plan task: checks the job and its output, lists the input, and makes the job's folders."""

import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Protocol

import msgspec
from msgspec.structs import replace

from kreduce.formats import format_named
from kreduce.formats.source import Piece
from kreduce.inputs.advice import advice_for
from kreduce.inputs.logged_tables.finding import Snapshots
from kreduce.inputs.options import check_inputs_match
from kreduce.inputs.splitting import cut_splits, size_splits
from kreduce.inputs.survey import Survey, survey_input, survey_items
from kreduce.model.formats import OWN_WRITER, TABLE_OUTPUT
from kreduce.model.merge_grid import Grid, choose_grid
from kreduce.model.pulse import Pulse
from kreduce.model.quantity import parse_size
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.settings import JobSettings, is_remote
from kreduce.model.spec import Spec
from kreduce.model.stages import COMMIT, MAX_GRAPH_BYTES, MAX_STAGES, StageGraph
from kreduce.model.warnings import warn
from kreduce.model.work import AnyWork, CommitWork, OutputPlan
from kreduce.output.commit_chores import choose_chores
from kreduce.output.folder import staging_folder
from kreduce.output.partitioning import without_columns
from kreduce.output.staging import make_staging
from kreduce.output.targets import check_folder, note_inputs_within, open_target
from kreduce.plan import shipped_files
from kreduce.plan.file import Header, InputPlan, InputState, plan_path, write_plan
from kreduce.plan.layout import lay_out
from kreduce.plan.partitions import Partitions, SteadyPartitions
from kreduce.plan.step_size import StepSize, size_of
from kreduce.program.fusion import fused_steps
from kreduce.program.loading import Loader
from kreduce.program.model import Input, Output, Program, Records, Source, Step, invalid_job
from kreduce.program.step_settings import check_spec_of_steps
from kreduce.protocol.coordinator_pb2 import Task
from kreduce.storage import storage_at
from kreduce.storage.delta_log import LOG


class CachePlanner(SteadyPartitions, Protocol):
    """A cache's part in a plan: it keeps splits and partitions as the last run had them."""

    def splits(
        self, input: Input, survey: Survey, capacity: int, is_combined: bool
    ) -> tuple[list[list[Piece]], InputState]: ...

    def finish(self, program: Program, header: Header) -> None:
        """Adds the stages' recipes to the header."""


def make_plan(
    settings: JobSettings,
    task: Task,
    pulse: Pulse,
    loader: Loader,
    memory: int,
    steady: CachePlanner | None = None,
) -> StageGraph:
    """Writes nothing of the job's outside the workspace until all is known to be in order."""
    spec, capacity, workspace = settings.spec, max(1, task.capacity), loader.workspace
    with ExitStack() as stack:
        archive, digest, own = None, None, {}
        if settings.files:
            os.makedirs(workspace, exist_ok=True)
            archive = stack.enter_context(open(f"{workspace}/files.zip", "w+b"))
            stack.callback(os.remove, archive.name)
            digest = shipped_files.pack(settings.files, archive)
            own = {digest: archive.name}
        folder = shipped_files.working_folder(settings, own, workspace, pulse.advance)
        program, code = loader.load_first(folder)
        check_inputs_match(spec, program)
        check_spec_of_steps(spec, program)
        if spec.limit:
            warn("limit", f"this is a trial on the first {spec.limit:,} records of each input")
        outputs = [_plan_output(spec, output) for output in program.outputs]
        exists = check_folder(settings, outputs, pulse.advance)
        targets = [open_target(settings, output, pulse.advance) for output in outputs]
        sizes = {step: size_of(step, spec, StepSize(capacity, memory)) for step in program.steps}
        capacities = {each: _capacity_for(each, sizes) or capacity for each in program.inputs}
        inputs, surveys, splits = _plan_inputs(settings, program, capacities, pulse, steady)

        partitions = Partitions(spec, surveys, len(splits), pulse.advance, steady)
        for step in (step for step in program.steps if step.reduces):
            partitions.add(step, sizes[step])

        def grid(step: Step, maps: int, count: int) -> Grid | None:
            if not is_remote(settings.intermediate_root):  # a disk charges little for a read
                return None
            return choose_grid(maps, count, partitions.size_of([Source(step)]))

        chores = partial(
            choose_chores,
            size=sum(survey.size for survey in surveys.values()),
            capacity=capacity,
            schemas_may_differ=any(
                format_named(target.output.format).has_one_schema
                and (output.schema is None or target.is_shared)
                for target, output in zip(targets, program.outputs, strict=True)
            ),
            parts_are_copied=is_remote(spec.output.path),
        )
        counts = [input.splits for input in inputs]
        partly_seen = [i for i, each in surveys.items() if each.tables and each.tables.is_partial]
        lay_out_with = partial(
            lay_out,
            program,
            counts,
            partitions.counts.__getitem__,
            bool(steady),
            grid,
            chores,
            partly_seen,
            partitions.unshuffled.get,
        )
        graph, work, fallback_work = _with_fallback(lay_out_with, fused_steps(program, spec, code))
        _check_size(graph)
        if exists and isinstance(commit := work[COMMIT], CommitWork):
            files = [file.name for each in surveys.values() for file in each.listed]
            files += (f"{t}/{LOG}" for each in surveys.values() for t in each.table_folders)
            note_inputs_within(settings, targets, files, commit)
            if isinstance(other := fallback_work.get(COMMIT), CommitWork):
                other.input_folders, other.input_tables = commit.input_folders, commit.input_tables
        header = Header(inputs, outputs, digest, work, code, program.shape)
        header.fallback_work = fallback_work
        if steady:
            steady.finish(program, header)

        path = plan_path(settings, task.id.attempt)
        storage = storage_at(path)
        storage.make_folder(os.path.dirname(path), parents=True)
        make_staging(settings.scratch, staging_folder(settings, task.id.attempt))
        if archive:
            archive.seek(0)
            with storage.create(f"{path}.files") as file:
                shutil.copyfileobj(archive, file, 1 << 20)
        write_plan(path, header, splits, partitions.ranges)
    return graph


def _with_fallback(
    lay_out_with: Callable[[set[Step]], tuple[StageGraph, dict[str, AnyWork]]], fused: set[Step]
) -> tuple[StageGraph, dict[str, AnyWork], dict[str, AnyWork]]:
    """The graph, its stages' work and, if TableSteps are fused, the work where they are not."""
    sure = {step for step in fused if step.records is Records.PAIRS}
    plain, plain_work = lay_out_with(sure)
    if sure != fused:
        graph, work = lay_out_with(fused)
        graph = replace(graph, fallback=replace(plain, is_fallback=True))
        if len(msgspec.json.encode(graph)) <= MAX_GRAPH_BYTES:
            return graph, work, plain_work
    return plain, plain_work, {}


def _plan_inputs(
    settings: JobSettings,
    program: Program,
    capacities: dict[Input, int],
    pulse: Pulse,
    steady: CachePlanner | None,
) -> tuple[list[InputPlan], dict[Input, Survey], list[list[Piece]]]:
    """The plan and the survey of each input, and the splits of all."""
    plans, surveys = [], {}
    splits: list[list[Piece]] = []
    snapshots: Snapshots = {}
    for input in program.inputs:
        capacity = capacities[input]
        with advice_for(settings.spec, input.name):
            if input.items:
                survey = surveys[input] = survey_items(settings, input, capacity)
            else:
                survey = surveys[input] = survey_input(settings, input, pulse.advance, snapshots)
            reader, is_combined, state = survey.reader, _is_combined(input, program), None
            if settings.spec.limit:
                own = [survey.files]  # one task, which stops when it has enough
            elif steady:
                own, state = steady.splits(input, survey, capacity, is_combined)
            elif input.items:
                own = [[piece] for piece in survey.files] or [[]]
            else:
                sizing = size_splits(reader, survey.files, survey.size, capacity, is_combined)
                sizing = sizing.for_an_engine() if _is_scanned(input, program) else sizing
                own = cut_splits(reader, survey.files, sizing, pulse.advance)
        found = reader.folder_columns, survey.tables, state, survey.is_cut, [*reader.column_names]
        format, logs = reader.format.name or None, dict(reader.logs)
        plans.append(InputPlan(input.name, format, len(own), len(splits), *found, logs))
        splits += own
    return plans, surveys, splits


def _capacity_for(input: Input, sizes: dict[Step, StepSize]) -> int:
    """The most task processes that a step which reads the input has."""
    readers = (step for step in sizes if any(source.origin == input for source in step.sources))
    return max((sizes[step].capacity for step in readers), default=0)


def _is_scanned(input: Input, program: Program) -> bool:
    """Whether only mappers with an engine read it."""
    return all(
        step.engine and mapper
        for step in program.steps
        for source, mapper in zip(step.sources, step.mappers, strict=True)
        if source.origin == input
    )


def _is_combined(input: Input, program: Program) -> bool:
    combining = (step for step in program.steps if step.combiner)
    return any(source.origin == input for step in combining for source in step.sources)


def _check_size(graph: StageGraph) -> None:
    if len(graph.nodes) > MAX_STAGES or len(msgspec.json.encode(graph)) > MAX_GRAPH_BYTES:
        raise TaskError(
            Reason.LIMIT_EXCEEDED,
            f"the job's graph is too large, with {len(graph.nodes):,} stages: give its steps fewer"
            " sources, or cut it into two jobs",
        )


def _plan_output(spec: Spec, output: Output) -> OutputPlan:
    default = output.source.records.default_format if output.schema is None else TABLE_OUTPUT
    format = spec.output.format or output.format or default
    compression = spec.output.compression or output.compression
    inner = format_named(format).inner_compressions
    if inner and compression and compression not in inner:
        field = "output.compression" if spec.output.compression else f"that of {output.described}"
        raise invalid_job(
            f"{format.title()} has no {compression}: set {field} to {' or '.join(inner)}"
        )
    format_named(format).check_writable(without_columns(output.schema, output.partition_by))
    if spec.output.overwrite_partitions and not output.partition_by:
        raise invalid_job(
            f"output.overwritePartitions replaces the folders of `partition_by`, and"
            f" {output.described} has none: give it some, or use --overwrite or --append"
        )
    plan = OutputPlan(
        output.name, format, compression, output.partition_by, output.source.tag is not None
    )
    plan.extension = output.extension if format == OWN_WRITER else ""
    plan.max_size = parse_size(spec.output.max_size) if spec.output.max_size else output.max_size
    plan.rolls_over = bool(plan.max_size) or format_named(format).always_rolls_over
    return plan
