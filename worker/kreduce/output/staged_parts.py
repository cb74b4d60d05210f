"""Finds the staged files of the winning attempts, and the name in the output that each will get."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from kreduce.formats import format_named
from kreduce.model.reasons import FilesLostError
from kreduce.model.work import CommitWork, Feed, OutputPlan, outlet_file
from kreduce.output.partitioning import MAX_FOLDERS, too_many_folders
from kreduce.output.parts import part_name
from kreduce.output.staging import Staging
from kreduce.protocol import lineage_of, winners_of, winning_files
from kreduce.protocol.coordinator_pb2 import Task
from kreduce.storage import Entry, map_concurrently, storage_at

SKIPPED_SUFFIX = ".skipped"  # of an attempt's list of bad records, which is JSON Lines
LIST_SUFFIX = ".list"


class ListedPart(NamedTuple):
    folder: str  # below the output's own: "" or such as "year=1995/"
    has_pairs: bool
    types: Mapping[
        str, list[str]
    ] = {}  # of the folders' columns. Only a task's first part has them


def listed_file(file: str, number: int) -> str:
    return f"{file}_{number}"


class CommitPlan(NamedTuple):
    """What the commit needs of the job's plan."""

    path: str  # of the plan file, beside which the commit leaves a note
    staging: Staging
    outputs: list[OutputPlan]
    work: CommitWork
    staged_name: Callable[[str, str], str]  # of a task's file, by its stage and its own name


class StagedPart(NamedTuple):
    file: str  # in the staging folder
    name: str  # in the output's folder
    stage: str  # of the task that wrote it
    task: int
    types: Mapping[str, list[str]] = {}
    order: int = 0  # of its task among those that write to the output

    @property
    def folder(self) -> str:
        return self.name[: self.name.rfind("/") + 1]


def part_of_each_task(
    plan: CommitPlan, task: Task, output: OutputPlan, feeds: list[Feed]
) -> Iterator[StagedPart]:
    """Parts are numbered in order, through all the stages that write to the output."""
    first = 0
    for feed in feeds:
        winners = winners_of(task, feed.stage)
        numbers = {index: number for number, index in enumerate(lineage_of(winners).in_order())}
        for index, file in winning_files(winners).items():
            staged = plan.staged_name(winners.stage, outlet_file(file, feed.outlet))
            order = first + numbers[index]
            yield StagedPart(staged, _name(output, order), winners.stage, index, order=order)
        first += len(numbers)


def find_parts(
    plan: CommitPlan, task: Task, output: OutputPlan, feeds: list[Feed], staged: Mapping[str, Entry]
) -> list[StagedPart]:
    parts = list(part_of_each_task(plan, task, output, feeds))
    if output.lists_parts:
        _require(plan, [part._replace(file=part.file + LIST_SUFFIX) for part in parts], staged)
        parts = _listed(plan, output, parts)
    _require(plan, parts, staged)
    return renumbered(output, parts) if output.rolls_over else parts


def renumbered(
    output: OutputPlan, parts: list[StagedPart], first: Mapping[str, int] = {}, mark: str = ""
) -> list[StagedPart]:
    """The parts of each folder get consecutive numbers from its `first`, with `mark` after them."""
    by_folder: dict[str, list[StagedPart]] = {}
    for part in sorted(parts, key=lambda part: part.order):
        by_folder.setdefault(part.folder, []).append(part)
    named = []
    for folder, own in by_folder.items():
        start = first.get(folder, 0)
        digits = max(5, len(str(start + len(own) - 1)))  # so that names sort as their numbers
        for number, part in enumerate(own, start):
            named.append(part._replace(name=folder + _name(output, f"{number:0{digits}}{mark}")))
    return named


def _name(output: OutputPlan, number: int | str) -> str:
    return part_name(number, format_named(output.format), output.compression, output.extension)


def _listed(plan: CommitPlan, output: OutputPlan, tasks: list[StagedPart]) -> list[StagedPart]:
    def read_list(part: StagedPart) -> list[ListedPart]:
        path = f"{plan.staging.path}/{part.file}{LIST_SUFFIX}"
        try:
            return msgspec.json.decode(storage_at(path).read(path), type=list[ListedPart])
        except msgspec.DecodeError:
            raise FilesLostError(part.stage, [part.task], f"{path} is damaged") from None

    full: list[StagedPart] = []
    empty: list[StagedPart] = []
    folders = set()
    lists = map_concurrently(plan.staging.path, read_list, tasks)
    for part, listed in zip(tasks, lists, strict=True):
        for number, (folder, has_pairs, types) in enumerate(listed):
            file = listed_file(part.file, number)
            found = part._replace(file=file, name=folder + part.name, types=types)
            (full if has_pairs else empty).append(found)
            folders.add(folder)
    if len(folders) > MAX_FOLDERS:
        raise too_many_folders(f"the output {output.name}".strip())
    # Readers would take a folder with no file for a wrong path.
    return full or empty[: format_named(output.format).writes_empty_parts]


def _require(plan: CommitPlan, parts: list[StagedPart], staged: Mapping[str, Entry]) -> None:
    if missing := [part for part in parts if part.file not in staged]:
        stage = missing[0].stage
        message = f"{missing[0].name} is missing from {plan.staging.path}"
        raise FilesLostError(stage, sorted({p.task for p in missing if p.stage == stage}), message)
