"""Looks into each of the files that a task reads, and reports all that are lost at once."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from kreduce.model.activity import Activity
from kreduce.shuffle.file import (
    Segment,
    UnreadableError,
    find_segment,
    find_segments_of,
    read_alone,
)
from kreduce.storage import map_concurrently
from kreduce.storage.threads import REQUESTS_AT_ONCE
from kreduce.tasks.context import TaskContext
from kreduce.tasks.edges import Edges

ACTIVITY = Activity.SHUFFLE
_LOOKUPS = 256  # at once, in remote storage
_Found = TypeVar("_Found")


def look_into(
    context: TaskContext, edges: Edges, paths: list[str], look: Callable[[str], _Found]
) -> list[_Found]:
    """`paths` are some of those of `edges`."""

    def attempt(path: str) -> _Found | UnreadableError:
        try:
            return look(path)
        except UnreadableError as error:
            return UnreadableError(path, error.problem)  # without the frames that it holds

    root = context.settings.intermediate_root
    results, errors = [], []
    for start in range(0, len(paths), _LOOKUPS):
        for found in map_concurrently(root, attempt, paths[start : start + _LOOKUPS]):
            context.pulse.advance()
            if isinstance(found, UnreadableError):
                errors.append(found)
            else:
                results.append(found)
    edges.report_lost(errors)
    return results


def find_segments(
    context: TaskContext, edges: Edges, partitions: int, partition: int
) -> list[Segment]:
    """One partition of each file, where that is not empty."""
    pieces = edges.pieces(partition, partitions)

    def find(path: str) -> Segment:
        number, count = pieces[path]
        return find_segment(path, number, count + edges.records.extra_partitions)

    found = look_into(context, edges, list(pieces), find)
    return [segment for segment in found if segment.size]


def partition_sizes(context: TaskContext, edges: Edges, partitions: int) -> list[int]:
    """The size of each partition in all files together."""
    sizes: list[int] = []
    while len(sizes) < partitions:
        pieces = edges.pieces(len(sizes), partitions)
        width = next((width for _, width in pieces.values()), 1)  # a merged file holds a band

        def sizes_in(path: str, width: int = width) -> list[int]:
            found = find_segments_of(path, range(width), width + edges.records.extra_partitions)
            return [segment.size for segment in found]

        paths, band = list(pieces), [0] * width
        for at in range(0, len(paths), REQUESTS_AT_ONCE):  # all lists at once may take gigabytes
            found = look_into(context, edges, paths[at : at + REQUESTS_AT_ONCE], sizes_in)
            band = list(map(sum, zip(band, *found, strict=True)))
        sizes += band
    return sizes[:partitions]


def find_whole_files(
    context: TaskContext, edges: Edges, files: list[tuple[str, str]]
) -> list[tuple[str, Segment]]:
    """Files of one partition, each with its maker, as all that the task reads."""
    find = partial(find_segment, partitions=1 + edges.records.extra_partitions)
    segments = look_into(context, edges, [path for _, path in files], find)
    take_as_input(context, segments)
    return [(maker, segment) for (maker, _), segment in zip(files, segments, strict=True)]


def take_as_input(context: TaskContext, segments: list[Segment]) -> None:
    """Adds the segments to the size of the task's input."""
    context.report.bytes_read += sum(segment.size for segment in segments)
    context.pulse.expect_bytes(sum(segment.content_size for segment in segments))


def check_all(context: TaskContext, edges: Edges, segments: list[Segment]) -> None:
    """One bad file is seldom alone, and finding them one by one would cost an attempt each."""
    errors = []
    for segment in segments:
        try:
            for _ in read_alone(segment, context.pulse.advance):
                pass
        except UnreadableError as error:
            errors.append(UnreadableError(segment.path, error.problem))
    edges.report_lost(errors)
