"""The folder of one output, and what becomes of the files that are in it."""

import posixpath
from collections.abc import Collection, Mapping

from kreduce.formats.interface import PartColumns
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.settings import JobSettings
from kreduce.model.work import OutputPlan
from kreduce.output.folder import output_folder
from kreduce.output.staging import TableChange


class Target:
    """One that the job replaces whole. `OldParts` and `DeltaTarget` are those that it adds to.

    Paths and folders are below its own, and a folder is "" or ends in a slash.
    """

    is_shared = False  # whether files of other jobs stay in it
    has_files_to_keep = False  # whether it is a table that even `overwrite` takes no file from

    def __init__(self, settings: JobSettings, output: OutputPlan) -> None:
        self.settings = settings
        self.output = output
        self.prefix = output.name and f"{output.name}/"
        self.folder = f"{output_folder(settings)}/{output.name}".rstrip("/")

    def fitted(self, columns: PartColumns) -> PartColumns:
        """The columns that the job's parts must have here. It refuses those that do not fit."""
        return columns

    def partition_types(self, types: dict[str, str]) -> dict[str, str]:
        """Those for its `_SUCCESS`, given the job's. It refuses those that do not fit."""
        return types

    def first_numbers(self) -> Mapping[str, int]:
        """For each folder: the number of the next part."""
        return {}

    def replaced(self, folders: Collection[str]) -> list[str]:
        """The files of a shared folder that go, if the job has rows for these folders."""
        return []

    def table_change(
        self,
        columns: PartColumns | None,
        types: dict[str, str],
        folders: Collection[str],
        read: str,
    ) -> TableChange | None:
        """What its log is to get. `read` is the `state` that it had, if it is an input too."""
        return None

    def state(self) -> str:
        """A digest of the files that its log lists."""
        return ""

    def has_this_job(self) -> bool:
        """Whether its log has the job's transaction."""
        return False

    def refused(self, problem: str, way_out: str) -> TaskError:
        given = posixpath.join(self.settings.spec.output.path, self.output.name).rstrip("/")
        return TaskError(Reason.OUTPUT_EXISTS, f"the output {given} {problem}: {way_out}")

    def misfit(self, problem: str) -> TaskError:
        way_out = "convert or rename it in the job, or choose another path"
        return self.refused(f"cannot take this job's rows ({problem})", way_out)

    def check_partitioning(self, old: list[str], shown_by: str = "") -> None:
        if old != self.output.partition_by:
            has, wants = (", ".join(by) or "nothing" for by in (old, self.output.partition_by))
            raise self.refused(
                f"is partitioned by {has}{shown_by}, and this job's by {wants}",
                f"give its Output partition_by={old}, or choose another path",
            )
