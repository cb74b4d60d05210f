"""The file in which a task leaves the records that it has not done, and the pieces that read it.

It is the task's file of one more outlet. Its first partition has the pickled calls, or pairs. Its
second says which blocks of those make each piece, and for which step they are.
"""

import io
import pickle
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import BinaryIO, NamedTuple

from kreduce.model.reasons import Reason, TaskError
from kreduce.model.stages import split_run_name
from kreduce.model.work import Destination, Feed, outlet_file
from kreduce.shuffle.file import find_segment, read_blocks
from kreduce.tasks.calls.call import AnyMapping, Call, PlainRecords, Records
from kreduce.tasks.calls.pace import Pace
from kreduce.tasks.context import Entry, Handover, TaskContext
from kreduce.tasks.edges import Edges

_BLOCK_SIZE = 256 << 10


class _Index(NamedTuple):
    offsets: list[int]  # of each piece, and of the last one's end
    records: list[int]  # before each of those
    entries: list[Entry]  # of each piece


class Draft:
    """Calls on the local disk. Only once all are there is it known how many, and that all fit."""

    def __init__(self, context: TaskContext, mapping: AnyMapping) -> None:
        self._context, self._mapping = context, mapping
        self._file: BinaryIO | None = None
        self.count = 0

    def add(self, call: Call) -> bool:
        """Returns False if the record cannot be pickled."""
        if (data := _packed(self._mapping, call)) is None:
            return False
        self._file = self._file or open(self._context.spills.new_path(), "w+b")  # noqa: SIM115
        pickle.dump((call.records, data), self._file, 5)
        self._context.pulse.advance()
        self.count += 1
        return True

    def packed(self) -> Iterator[tuple[int, bytes]]:
        """The number of records and the bytes of each call. It can be read once."""
        with self._file or io.BytesIO() as file:
            file.seek(0)
            yield from (pickle.load(file) for _ in range(self.count))

    def read(self) -> Iterator[Call]:
        return _unpacked(self._context, self._mapping, (data for _, data in self.packed()))


def hand_over(
    context: TaskContext, draft: Draft, calls: Iterator[Call], pace: Pace
) -> Iterator[Call] | None:
    """Those in the `draft` have ended, and are a piece. Gives all back if one cannot be stored."""
    ended, failed, apart = draft.count, None, []
    for call in calls:
        # What has failed or hung is a piece by itself, which holds no other call up.
        apart += [draft.count] * (call.has_failed or call.was_stuck)
        failed = draft.count if call.has_failed else failed
        if not draft.add(call):
            _check_can_go_on(context, call)
            return chain(draft.read(), [call], calls)
    if not (count := draft.count):
        return None
    pieces = pace.count_pieces(count - ended - len(apart))
    borders = {ended + (count - ended) * piece // pieces for piece in range(pieces + 1)}
    borders.update([0], apart, (at + 1 for at in apart))
    if len(borders) - 1 > context.task.most_pieces:  # the stage is nearly as large as it may be
        borders = {0, ended or apart[0] + 1, count}
    entry = Entry(context.program.steps.index(context.step), pace.seconds_a_call)
    context.report.hand_over(Handover(entry, draft.packed(), borders, failed))
    return None


def _check_can_go_on(context: TaskContext, call: Call) -> None:
    if context.report.failure:
        raise context.report.failure
    if context.pulse.is_spoilt[0]:
        problem = "a call was stuck, and this record cannot be pickled for another process"
        way_out = "have the splitter give plain values, or set backupTasks to false"
        raise TaskError(Reason.JOB_ERROR, f"{problem}: {way_out}", place=call.place())


def write_rest(context: TaskContext) -> None:
    """Ends a task that has handed records over. Those that got further were read earlier."""
    report = context.report
    with context.intermediate_file(outlet_file(context.file_name, len(context.outlets)), 2) as file:
        index, block, done = _Index([file.size], [0], []), bytearray(), 0
        for entry, calls, borders, failed in reversed(report.handovers):
            for count, (records, data) in enumerate(calls, 1):
                block += data
                done += records
                if count - 1 == failed:
                    report.failed_piece = len(index.entries)
                if count in borders or len(block) >= _BLOCK_SIZE:
                    file.add(bytes(block))
                    block.clear()
                if count in borders:
                    index.offsets.append(file.size)
                    index.records.append(done)
                    index.entries.append(entry)
        file.partition = 1
        file.add(pickle.dumps(tuple(index), 5))
    report.pieces = len(index.entries)


def edges_of_piece(context: TaskContext) -> Edges:
    """The one file from which the running task has its records."""
    return context.edges([Feed(split_run_name(context.task.id.stage)[0], len(context.outlets))])


def fused_step_of_piece(context: TaskContext) -> int | None:
    """The step at which the running task's records enter, unless that is the stage's own."""
    if not (context.task.piece and any(o.to is Destination.FUSED for o in context.outlets)):
        return None
    with (edges := edges_of_piece(context)).blaming_makers():
        step = _read_index(edges.paths()[0]).entries[context.task.piece - 1].step
    return None if step == context.work.step else step


def _read_index(path: str) -> _Index:
    return _Index(*pickle.loads(b"".join(read_blocks(find_segment(path, 1, 2)))))


def read_piece(context: TaskContext, mapping: AnyMapping, path: str) -> Records:
    return records_of(context, mapping, *open_piece(context, path))


def records_of(
    context: TaskContext, mapping: AnyMapping, entry: Entry, blocks: Iterator[bytes]
) -> Records:
    return PlainRecords(_unpacked(context, mapping, blocks), entry.seconds_a_call)


def open_piece(context: TaskContext, path: str) -> tuple[Entry, Iterator[bytes]]:
    index, piece = _read_index(path), context.task.piece
    start, end = index.offsets[piece - 1 : piece + 1]
    context.report.bytes_read += end - start
    context.pulse.expect(index.records[piece] - index.records[piece - 1], 1.0)
    blocks = read_blocks(find_segment(path, 0, 2)._replace(start=start, size=end - start))
    return index.entries[piece - 1], blocks


def _packed(mapping: AnyMapping, call: Call) -> bytes | None:
    record = call.key, mapping.pack(call.value), str(call.place()), call.records
    for answer in call.answer, None:  # a call whose answer cannot be stored is made again
        with suppress(Exception):
            return pickle.dumps((*record, answer, call.was_stuck, call.refusal), 5)
    return None


def _unpacked(context: TaskContext, mapping: AnyMapping, blocks: Iterable[bytes]) -> Iterator[Call]:
    for block in blocks:
        stream = io.BytesIO(block)
        while stream.tell() < len(block):
            key, value, place, *more = pickle.load(stream)
            context.pulse.place = place
            call = Call(key, mapping.unpack(value), partial(str, place))
            call.records, call.answer, call.was_stuck, refusal = more
            call.refusal = refusal if refusal and refusal.job == context.settings.uid else None
            yield call
