"""What a job is to the program that started it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

from kreduce_client.errors import JobFailed, UsageError

if TYPE_CHECKING:
    import pyarrow

    from kreduce_client.output_table import Part
    from kreduce_operator.coordinator.progress import FailureStatus, Progress


class Job(ABC):
    @abstractmethod
    def _progress(self) -> "Progress": ...

    @abstractmethod
    def _await_end(self) -> str:
        """Waits for the job's end, and returns the reason for it."""

    @abstractmethod
    def _parts(self, name: str) -> Iterator["Part"]:
        """An output's parts. This process can read each until it asks for the next."""

    @abstractmethod
    def cancel(self) -> None:
        """Returns once the job has ended. One whose commit has begun goes on to succeed."""

    @property
    def phase(self) -> str:
        """Pending, Mapping, Reducing, Suspended, Succeeded or Failed."""
        return self._progress().phase

    @property
    def counters(self) -> dict[str, float]:
        return dict(self._progress().counters)

    @property
    def warnings(self) -> list[str]:
        return list(self._progress().warnings)

    def wait(self) -> Self:
        """Shows the progress until the job has ended. Raises JobFailed."""
        from kreduce_client.summary import tell_notes

        reason = self._await_end()
        tell_notes(progress := self._progress())
        if progress.phase != "Succeeded":
            cause = cause_of_failure(progress)
            raise JobFailed(reason, progress.message, cause.traceback if cause else "")
        return self

    def read(self, name: str | None = None) -> "pyarrow.Table":
        """An output, whole and in memory. Text has the one column `line`."""
        from kreduce_client.output_table import read_table

        return read_table(self._parts(self._output_name(name)))

    def batches(self, name: str | None = None) -> "pyarrow.RecordBatchReader":
        """The rows of `read`, one record batch after another."""
        from kreduce_client.output_table import read_batches

        return read_batches(self._parts(self._output_name(name)))

    def _output_name(self, name: str | None) -> str:
        progress = self._progress()
        if name is None and len(names := output_names(progress)) == 1:
            (name,) = names
        check_output_name(progress, name, needs_one=True)
        return name or ""


def cause_of_failure(progress: "Progress") -> "FailureStatus | None":
    causes = (each for each in reversed(progress.failures) if each.message[:80] in progress.message)
    return next(causes, None)


def output_names(progress: "Progress") -> list[str]:
    return [name for step in progress.steps for name in step.outputs if name]


def check_output_name(progress: "Progress", name: str | None, needs_one: bool = False) -> None:
    names = output_names(progress)
    has = f"its outputs are {', '.join(names)}" if names else "its one output has no name"
    if name and name not in names and progress.phase == "Succeeded":
        raise UsageError(f"the job has no output {name}: {has}")
    if needs_one and names and not name:
        raise UsageError(f"name the output to read: {has}")
