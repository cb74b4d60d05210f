"""Input records that are skipped: counted, written down, and held against `maxBadRecords`."""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import BinaryIO

from kreduce.formats.source import MisfitValueError
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.work import Reading
from kreduce.output.staged_parts import SKIPPED_SUFFIX
from kreduce.program.job_errors import printable
from kreduce.storage import storage_at
from kreduce.storage.errors import storage_errors
from kreduce.tasks.context import TaskContext

BAD = "kreduce.bad_records"
ALL = "kreduce.records"
_MAX_SHOWN = 2000  # characters of a skipped record
_WAY_OUT = "mend the input or the job, or raise maxBadRecords (--max-bad-records)"


def check_totals(
    allowance: int | str, totals: Mapping[str, int], staging: Callable[[], str]
) -> None:
    """A number holds for the whole job. A percentage holds for each input."""
    if not totals.get(BAD):
        return
    from fractions import Fraction

    named = [name.removeprefix(BAD) for name in totals if name.startswith(f"{BAD}.")]
    counts = {f" of the input {s[1:]}": (totals[BAD + s], totals.get(ALL + s, 0)) for s in named}
    counts[""] = (
        totals[BAD] - sum(bad for bad, _ in counts.values()),
        totals.get(ALL, 0) - sum(records for _, records in counts.values()),
    )
    for which, (bad, records) in counts.items():
        most = allowance if isinstance(allowance, int) else Fraction(allowance[:-1]) * records / 100
        if bad > most:
            raise TaskError(
                Reason.TOO_MANY_BAD_RECORDS,
                f"{bad:,} of {records:,} records{which} are bad, and {allowance} may be"
                f"{_first_skipped(staging)}: {_WAY_OUT}",
            )


def _first_skipped(staging: Callable[[], str]) -> str:
    with suppress(OSError, TaskError):  # the verdict stands without an example
        storage = storage_at(folder := staging())
        for path in sorted(entry.path for entry in storage.entries(folder, bool)):
            if path.endswith(SKIPPED_SUFFIX):
                # The list of an attempt that died may be cut short.
                with suppress(ValueError), storage.open(path) as file:
                    note = json.loads(file.read(1 << 16).partition(b"\n")[0])
                    problem = note["error"].removeprefix(f"{note['place']}: ")
                    return f" (the first, at {note['place']}: {problem})"
    return ""


class Skipper:
    """Passes over bad records in silence: for a sample, whose records the map tasks meet again."""

    def count(self, records: int) -> None:
        pass

    def skip(self, error: TaskError, record: str) -> None:
        pass

    skip_unreadable = skip


class BadRecords(Skipper, ExitStack):
    """Counts and lists an attempt's bad records. The list is durable when `with` ends.

    Several stages may read one input. Their Readings say which of them counts its records,
    and lists those that cannot be read. Each lists the records that its own mapper fails on.
    """

    def __init__(self, context: TaskContext, input: str, reading: Reading) -> None:
        super().__init__()
        self._context = context
        self._reading = reading
        self._file: BinaryIO | None = None
        context.report.counters.update({BAD: 0, ALL: 0})
        if input and isinstance(context.settings.spec.max_bad_records, str):
            self.callback(self._count_for, input)

    def _count_for(self, input: str) -> None:
        counters = self._context.report.counters
        counters.update({f"{name}.{input}": counters[name] for name in (BAD, ALL)})

    def count(self, records: int) -> None:
        if self._reading.counts_records:
            self._context.report.counters[ALL] += records

    def skip_unreadable(self, error: TaskError, record: str) -> None:
        reading, is_misfit = self._reading, isinstance(error, MisfitValueError)
        self.count(1)
        if reading.counts_records or (
            reading.lists_misfits if is_misfit else reading.lists_unreadable
        ):
            self.skip(error, record)

    def skip(self, error: TaskError, record: str) -> None:
        context = self._context
        context.report.counters[BAD] += 1
        allowance = context.settings.spec.max_bad_records
        if isinstance(allowance, int) and context.report.counters[BAD] > allowance:
            raise TaskError(
                Reason.TOO_MANY_BAD_RECORDS,
                f"more than {allowance:,} bad records (the last: {error.message}): {_WAY_OUT}",
                place=error.place,
                traceback=error.traceback,
            )
        note = {"place": error.place, "error": error.message, "record": record[:_MAX_SHOWN]}
        if not context.program.is_chain:
            note["step"] = context.step.name
        line = json.dumps(
            {name: printable(text) for name, text in note.items()}, ensure_ascii=False
        )
        path = context.staged_path(context.file_name + SKIPPED_SUFFIX)
        with storage_errors(path):
            if self._file is None:
                self._file = self.enter_context(storage_at(path).create(path))
                context.report.staged_files.append(path)
                context.report.has_written = True
            self._file.write(f"{line}\n".encode())
