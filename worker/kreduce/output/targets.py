"""Checks a job's output folder, for the plan and once more for the commit."""

from collections.abc import Callable, Iterable, Sequence

from kreduce.formats import format_named
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.settings import JobSettings
from kreduce.model.work import CommitWork, OutputPlan
from kreduce.output.commit import StagingLostError
from kreduce.output.earlier_commits import finish_commits
from kreduce.output.folder import check_output, holds_input, inputs_within, is_part, output_folder
from kreduce.output.target import Target
from kreduce.storage import storage_at
from kreduce.storage.delta_log import LOG


def check_folder(
    settings: JobSettings, outputs: Sequence[OutputPlan], advance: Callable[[], None]
) -> bool:
    """Returns whether it holds an output. For a job that adds to it, that is then a whole one."""
    names = [output.name for output in outputs]
    tables = [output.name for output in outputs if format_named(output.format).has_log]
    exists = check_output(settings, names, tables)
    if not (exists and settings.spec.output.keeps_old):
        return exists
    folder, given = output_folder(settings), settings.spec.output.path
    try:
        if finish_commits(folder, settings.uid, advance):
            check_output(settings, names, tables)
    except StagingLostError as error:
        problem = f"holds half of an earlier job's commit, which cannot be finished, since {error}"
        raise TaskError(Reason.OUTPUT_EXISTS, f"the output {given} {problem}") from None
    for name in storage_at(folder).names(folder) if "" not in names else ():
        if is_part(name) or "=" in name or name == LOG:
            problem = f"is one output with no name, as {name} shows, and this job's have names"
            way_out = "give it one Output with no name, or choose another path"
            raise TaskError(Reason.OUTPUT_EXISTS, f"the output {given} {problem}: {way_out}")
    return True


def target_of(settings: JobSettings, output: OutputPlan, advance: Callable[[], None]) -> Target:
    if format_named(output.format).has_log:
        from kreduce.output.delta_target import DeltaTarget

        return DeltaTarget(settings, output, advance)
    if settings.spec.output.keeps_old:
        from kreduce.output.old_parts import OldParts

        return OldParts(settings, output, advance)
    return Target(settings, output, advance)


def open_target(settings: JobSettings, output: OutputPlan, advance: Callable[[], None]) -> Target:
    """Refuses old files of another format or partitioning, if they are to stay."""
    target = target_of(settings, output, advance)
    target.check()
    return target


def note_inputs_within(
    settings: JobSettings, targets: Sequence[Target], files: Iterable[str], work: CommitWork
) -> None:
    """Refuses an input that `overwrite` would remove, and tells the commit of the others.

    Among the `files` is the log of each Delta table that the job reads, be it no row of it.
    """
    folders: set[str] = set()
    for name, path in inputs_within(settings, files):
        table = next((target for target in targets if target.guards_input(path)), None)
        if table and table.output.name not in work.input_tables:
            work.input_tables[table.output.name] = table.state()
        elif not (table or settings.spec.output.keeps_old):
            raise holds_input(settings, name, "overwrite")
        elif not table:
            folders.add(path[: path.rfind("/") + 1])
    work.input_folders = sorted(folders) if settings.spec.output.overwrite_partitions else []
