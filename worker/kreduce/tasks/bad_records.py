"""Input records and files that are skipped: counted, listed, and held against their limits."""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import BinaryIO, NamedTuple

from kreduce.formats.source import MisfitValueError
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.spec import Spec, allows_any
from kreduce.model.work import Reading
from kreduce.output.staged_parts import SKIPPED_SUFFIX
from kreduce.program.job_errors import printable
from kreduce.storage import storage_at
from kreduce.storage.errors import storage_errors
from kreduce.tasks.context import TaskContext

_MAX_SHOWN = 2000  # characters of a skipped record


class _Unit(NamedTuple):
    """Records or files."""

    name: str
    allowance: Callable[[Spec], int | str]

    @property
    def counters(self) -> tuple[str, str]:
        """Of the bad ones, and of all."""
        return f"kreduce.bad_{self.name}", f"kreduce.{self.name}"

    def too_many(self, problem: str, last: TaskError | None = None) -> TaskError:
        option = f"maxBad{self.name.title()} (--max-bad-{self.name})"
        return TaskError(
            Reason.TOO_MANY_BAD_RECORDS,
            f"{problem}: mend the input or the job, or raise {option}",
            place=last.place if last else "",
            traceback=last.traceback if last else "",
        )


_RECORDS = _Unit("records", lambda spec: spec.max_bad_records)
_FILES = _Unit("files", lambda spec: spec.max_bad_files)


def check_totals(spec: Spec, totals: Mapping[str, int], staging: Callable[[], str]) -> None:
    """A number holds for the whole job. A percentage holds for each input."""
    for unit in _RECORDS, _FILES:
        if totals.get(unit.counters[0]):
            _check_unit(unit, unit.allowance(spec), totals, staging)


def _check_unit(
    unit: _Unit, allowance: int | str, totals: Mapping[str, int], staging: Callable[[], str]
) -> None:
    from fractions import Fraction

    of_bad, of_all = unit.counters
    named = [name.removeprefix(of_bad) for name in totals if name.startswith(f"{of_bad}.")]
    counts = {
        f" of the input {s[1:]}": (totals[of_bad + s], totals.get(of_all + s, 0)) for s in named
    }
    counts[""] = (
        totals[of_bad] - sum(bad for bad, _ in counts.values()),
        totals.get(of_all, 0) - sum(count for _, count in counts.values()),
    )
    for which, (bad, count) in counts.items():
        most = allowance if isinstance(allowance, int) else Fraction(allowance[:-1]) * count / 100
        if bad > most:
            raise unit.too_many(
                f"{bad:,} of {count:,} {unit.name}{which} are bad, and {allowance} may be"
                f"{_first_skipped(staging)}"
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

    def skip_files(self, sound: int, damaged: Mapping[str, TaskError], is_text: bool) -> None:
        pass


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
        for unit in _RECORDS, _FILES:
            if allows_any(allowance := unit.allowance(context.settings.spec)):
                context.report.counters.update(dict.fromkeys(unit.counters, 0))
                if input and isinstance(allowance, str):
                    self.callback(self._count_for, unit, input)

    def _count_for(self, unit: _Unit, input: str) -> None:
        counters = self._context.report.counters
        counters.update({f"{name}.{input}": counters[name] for name in unit.counters})

    def count(self, records: int) -> None:
        if self._reading.counts_records:
            self._context.report.counters[_RECORDS.counters[1]] += records

    def skip_unreadable(self, error: TaskError, record: str) -> None:
        reading, is_misfit = self._reading, isinstance(error, MisfitValueError)
        self.count(1)
        if reading.counts_records or (
            reading.lists_misfits if is_misfit else reading.lists_unreadable
        ):
            self.skip(error, record)

    def skip(self, error: TaskError, record: str) -> None:
        self._list(_RECORDS, error, {"record": record[:_MAX_SHOWN]})

    def skip_files(self, sound: int, damaged: Mapping[str, TaskError], is_text: bool) -> None:
        reading = self._reading
        # In a file of columns, damage may lie in one that the earlier readers leave out.
        may_differ = reading.lists_unreadable or (reading.lists_misfits and not is_text)
        if reading.counts_records or may_differ:
            self._context.report.counters[_FILES.counters[1]] += sound + len(damaged)
            for name, error in damaged.items():
                self._list(_FILES, error, {"file": name})

    def _list(self, unit: _Unit, error: TaskError, what: dict[str, str]) -> None:
        context, (of_bad, _) = self._context, unit.counters
        context.report.counters[of_bad] += 1
        allowance = unit.allowance(context.settings.spec)
        if isinstance(allowance, int) and context.report.counters[of_bad] > allowance:
            problem = f"more than {allowance:,} bad {unit.name} (the last: {error.message})"
            raise unit.too_many(problem, error)
        note = {"place": error.place, "error": error.message, **what}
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
