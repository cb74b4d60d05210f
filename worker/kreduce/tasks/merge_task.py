"""The merge task: makes one file of a band of partitions from a group of map tasks' files."""

from collections.abc import Callable, Iterable, Iterator

from kreduce.model.activity import Activity
from kreduce.model.work import MergeSegments
from kreduce.shuffle.file import MIN_CHUNK, Segment, UnreadableError, find_segments_of, read_range
from kreduce.storage.threads import REQUEST_SIZE, REQUESTS_AT_ONCE
from kreduce.tasks.context import TaskContext
from kreduce.tasks.kinds import kind_of
from kreduce.tasks.segments import look_into

ACTIVITY = Activity.SHUFFLE

# On the local disk at once. The plan aims at half of this, but mappers may write any amount.
MOST_FETCHED = 512 << 20

_Pieces = tuple[Segment, ...]  # of one partition, in the order of the map tasks


def run_merge(context: TaskContext, work: MergeSegments) -> None:
    group, band = work.cell(context.task.id.index)
    edges, extra = context.edges(work.feeds), context.step.records.extra_partitions
    copies = {path: context.spills.new_path() for _, path in edges.run_of(group, work.grid.groups)}
    context.pulse.place = f"partitions {band.start} to {band.stop - 1}"
    paths, count = list(copies), work.partitions + extra
    found = look_into(context, edges, paths, lambda path: find_segments_of(path, band, count))
    context.report.bytes_read = sum(map(_size, found))

    # The files are fetched side by side, and each answer is in memory twice for a moment.
    share = context.memory() // (2 * min(max(1, len(paths)), REQUESTS_AT_ONCE))
    request_size = min(max(share, MIN_CHUNK), REQUEST_SIZE)

    def at_hand(run: list[_Pieces]) -> Iterable[_Pieces]:
        if _size(run[0]) > MOST_FETCHED:
            return run
        by_file = dict(zip(paths, map(list, zip(*run, strict=True)), strict=True))

        def fetch(path: str) -> list[Segment]:
            return fetch_segments(by_file[path], copies[path], request_size, context.pulse.advance)

        return zip(*look_into(context, edges, paths, fetch), strict=True)

    partitions = (pieces for run in _runs(zip(*found, strict=True)) for pieces in at_hand(run))
    try:
        with context.intermediate_file(context.file_name, work.grid.band + extra) as file:
            kind_of(context.step.records).merge_files(context, paths, partitions, file)
    except UnreadableError as error:
        originals = [path for path, copy in copies.items() if error.path in (path, copy)]
        edges.report_lost([UnreadableError(path, error.problem) for path in originals])
        raise
    context.report.has_written = file.exists


def fetch_segments(
    segments: list[Segment], copy: str, request_size: int, advance: Callable[[], None]
) -> list[Segment]:
    """Copies neighbouring segments to the local file `copy` in few requests, and returns them.

    A block's checksum covers its offset, so the copy has all at the same offsets, after a hole.
    """
    filled = [segment for segment in segments if segment.size]
    start, end = (filled[0].start, filled[-1].start + filled[-1].size) if filled else (0, 0)
    with open(copy, "wb") as file:
        file.seek(start)
        for position in range(start, end, request_size):
            file.write(read_range(filled[0].path, position, min(request_size, end - position)))
            advance()
    return [segment._replace(path=copy) for segment in segments]


def _size(segments: Iterable[Segment]) -> int:
    return sum(segment.size for segment in segments)


def _runs(partitions: Iterable[_Pieces]) -> Iterator[list[_Pieces]]:
    """Neighbours that fit on the disk together. One that is too large by itself stands alone."""
    run: list[_Pieces] = []
    size = 0
    for pieces in partitions:
        if run and size + _size(pieces) > MOST_FETCHED:
            yield run
            run, size = [], 0
        run.append(pieces)
        size += _size(pieces)
    if run:
        yield run
