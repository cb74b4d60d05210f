"""The file in which a task leaves the records that it has not done, and the pieces that read it.

It is the task's file of one more outlet. Its first partition has a block for each call, and its
second says which of those make each piece.
"""

import pickle
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from kreduce.model.reasons import Reason, TaskError
from kreduce.model.stages import split_run_name
from kreduce.model.work import Feed, outlet_file
from kreduce.program.job_errors import summary
from kreduce.shuffle.file import find_segment, read_blocks
from kreduce.tasks.calls.call import Call, Mapping, OneByOne, Records
from kreduce.tasks.calls.pace import Pace
from kreduce.tasks.context import TaskContext
from kreduce.tasks.edges import Edges


class _Index(NamedTuple):
    offsets: list[int]  # of each piece, and of the last one's end
    records: list[int]  # before each of those
    seconds_a_call: float


def hand_over(context: TaskContext, mapping: Mapping, calls: Iterable[Call], pace: Pace) -> None:
    name, records, apart = outlet_file(context.file_name, len(context.outlets)), [0], 0
    with context.intermediate_file(name, 2) as file:
        for number, call in enumerate(calls):
            file.add(_packed(mapping, call))
            records.append(records[-1] + call.records)
            # What has failed or hung is a piece by itself, which holds no other call up.
            apart += not number and (call.has_failed or call.is_backup)
        count = pace.count_pieces(left := len(records) - 1 - apart)
        borders = sorted({0, *(apart + left * piece // count for piece in range(count + 1))})
        offsets, file.partition = file.offsets, 1
        index = [offsets[at] for at in borders], [records[at] for at in borders]
        file.add(pickle.dumps((*index, pace.seconds_a_call), 5))
    context.report.pieces, context.report.has_written = len(borders) - 1, True


def edges_of_piece(context: TaskContext) -> Edges:
    """The one file from which the running task has its records."""
    return context.edges([Feed(split_run_name(context.task.id.stage)[0], len(context.outlets))])


def read_piece(context: TaskContext, mapping: Mapping, path: str) -> Records:
    index = _Index(*pickle.loads(b"".join(read_blocks(find_segment(path, 1, 2)))))
    piece = context.task.piece
    start, end = index.offsets[piece - 1 : piece + 1]
    context.report.bytes_read += end - start
    context.pulse.expect(index.records[piece] - index.records[piece - 1], 1.0)

    def calls() -> Iterator[Call]:
        for block in read_blocks(find_segment(path, 0, 2)._replace(start=start, size=end - start)):
            key, value, place, *more = pickle.loads(block)
            context.pulse.place = place
            call = Call(key, mapping.unpack(value), partial(str, place))
            call.records, call.result, call.is_backup = more
            yield call

    return OneByOne(calls(), index.seconds_a_call)


def _packed(mapping: Mapping, call: Call) -> bytes:
    record = call.key, mapping.pack(call.value), str(call.place()), call.records
    for result in call.result, None:  # a result that cannot be stored is made again
        try:
            return pickle.dumps((*record, result, call.is_backup), 5)
        except Exception as error:
            problem = summary(error)
    raise TaskError(
        Reason.JOB_ERROR,
        f"a slow mapper's records go to other workers, and this one cannot ({problem}): have the"
        " splitter give plain values",
        place=call.place(),
    )
