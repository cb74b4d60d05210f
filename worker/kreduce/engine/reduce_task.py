"""The REDUCE task."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any

from kreduce.core import Cursor, Groups, Once, Pairs, Sink, Values
from kreduce.engine.attempt import Attempt
from kreduce.engine.job_errors import Feed, JobCode, job_error, key_place
from kreduce.reasons import FilesLostError
from kreduce.settings import is_remote
from kreduce.shuffle.errors import UnreadableError
from kreduce.shuffle.file import Segment, find_segment, read_blocks, remote_readers
from kreduce.shuffle.merging import merged
from kreduce.shuffle.value_order import ValueSorter

_LOOKUPS = 256  # at once, in remote storage


def run_reduce(attempt: Attempt) -> None:
    attempt.pulse.place = f"partition {attempt.task.id.index}"
    segments = _find_segments(attempt)
    attempt.bytes_read = sum(segment.size for segment in segments)
    try:
        with attempt.output() as sink:
            memory = attempt.memory() // (2 if attempt.step.sort_values else 1)
            with merged(segments, memory, attempt.spills) as cursor:
                _reduce(attempt, cursor, sink, memory)
    except UnreadableError:
        _check_all(attempt, segments)
        raise


def _reduce(attempt: Attempt, cursor: Cursor, sink: Sink, memory: int) -> None:
    step, caller = attempt.step, attempt.caller
    if not (step.reducer or step.reduce_task or step.sort_values):
        with JobCode("the output", lambda: key_place(caller.key), cursor):
            caller.map_pairs(None, Pairs(cursor), sink)
        return

    groups, reducer = Groups(cursor), step.reducer or _identity
    by = step.sort_values if callable(step.sort_values) else None
    sorter = ValueSorter(by, memory, attempt.spills)
    feeds: tuple[Feed, ...] = cursor, sorter

    def place() -> str:
        return key_place(groups.key)

    def in_order(values: Values) -> Iterator[Any]:
        try:
            return Once(sorter.sort(values), "values") if step.sort_values else values
        except Exception as error:
            raise job_error(error, "sort_values", place) from None

    def each_group() -> Iterator[tuple[Any, Iterator[Any]]]:
        for key, values in groups:
            attempt.pulse.advance()
            yield key, in_order(values)

    with JobCode("the reducer", place, *feeds):
        if step.reduce_task:
            sink.extend(step.reduce_task(each_group()))
        elif step.sort_values:
            caller.reduce(lambda key, values: reducer(key, in_order(values)), groups, sink)
        else:
            caller.reduce(reducer, groups, sink)


def _identity(key: Any, values: Iterable[Any]) -> Iterable[tuple[Any, Any]]:
    return zip(repeat(key), values)


def _find_segments(attempt: Attempt) -> list[Segment]:
    task = attempt.task
    paths = list(attempt.files_of(task.source).values())

    def find(path: str) -> Segment | UnreadableError:
        try:
            return find_segment(path, task.id.index, task.partitions)
        except UnreadableError as error:
            return UnreadableError(path, error.problem)  # without the frames that it holds

    apply = remote_readers().map if is_remote(attempt.settings.scratch) else map
    segments, errors = [], []
    for start in range(0, len(paths), _LOOKUPS):
        for found in apply(find, paths[start : start + _LOOKUPS]):
            attempt.pulse.advance()
            if isinstance(found, UnreadableError):
                errors.append(found)
            elif found.size:
                segments.append(found)
    _report_lost(attempt, errors)
    return segments


def _check_all(attempt: Attempt, segments: list[Segment]) -> None:
    """One bad file is seldom alone, and finding them one by one would cost an attempt each."""
    errors = []
    for segment in segments:
        try:
            for _ in read_blocks(segment, advance=attempt.pulse.advance):
                pass
        except UnreadableError as error:
            errors.append(UnreadableError(segment.path, error.problem))
    _report_lost(attempt, errors)


def _report_lost(attempt: Attempt, errors: list[UnreadableError]) -> None:
    if errors:
        source, paths = attempt.task.source, {error.path for error in errors}
        indexes = [index for index, path in attempt.files_of(source).items() if path in paths]
        more = f", and {len(errors) - 1:,} more cannot be read" if len(errors) > 1 else ""
        raise FilesLostError(source.stage, indexes, errors[0].message + more)
