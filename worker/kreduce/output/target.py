"""The folder of one output, and what becomes of the files that are in it."""

import posixpath
from collections.abc import Callable, Collection, Mapping, Sequence

from kreduce.formats.interface import PartColumns
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.settings import JobSettings
from kreduce.model.work import OutputPlan
from kreduce.output.folder import SUCCESS, output_folder
from kreduce.output.partition_types import Sample
from kreduce.output.receipt import Receipt
from kreduce.output.staging import TableChange
from kreduce.storage import Entry


class Target:
    """An output's folder that the job replaces whole, and the base of those that it adds to.

    Paths and folders are below its own, and a folder is "" or ends in a slash. What it finds in
    storage it reads when first asked, and then remembers.
    """

    is_shared = False  # whether files of other jobs stay in it

    def __init__(
        self, settings: JobSettings, output: OutputPlan, advance: Callable[[], None]
    ) -> None:
        self.settings = settings
        self.output = output
        self.advance = advance
        self.prefix = output.name and f"{output.name}/"
        self.folder = f"{output_folder(settings)}/{output.name}".rstrip("/")

    def guards_input(self, path: str) -> bool:
        """Whether an input, by its path below the job's output, is of a table with a `state`."""
        return False

    def check(self) -> None:
        """Refuses old files that are to stay, if their format or partitioning is not the job's."""

    def check_values(self, parts: Sequence[Entry]) -> None:
        """Refuses staged parts of a format with no schema, if their values do not fit the old."""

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

    def sample(self, added: Mapping[str, Entry], removed: Collection[str]) -> Sample | None:
        """For its `_SUCCESS`: a part that has all columns, once these have come and gone."""
        return None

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

    def is_committed(
        self, present: Mapping[str, Entry], placed: Receipt | None, mark: str
    ) -> bool | None:
        """Whether the job's commit is known to have been finished here, or None if nothing tells.

        `present` has the files of all the job's outputs, and `placed` those that the job saw
        arrive, unless another job finished its commit. `mark` is that of its parts.
        """
        if not (placed and SUCCESS in present):
            return None
        sizes = {path: entry.size for path, entry in present.items() if entry.name != SUCCESS}
        return sizes == {path: size for path, (size, _) in placed.files.items()} or None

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
