"""A task's error, as the coordinator is told of it."""

from kreduce.model.ranges import group_ranges, ungroup_ranges
from kreduce.model.reasons import FilesLostError, TaskError
from kreduce.program.job_errors import printable
from kreduce.protocol import coordinator_pb2 as pb


def pack_failure(error: TaskError, task: pb.Task) -> pb.Failure:
    failure = pb.Failure(
        reason=error.reason,
        message=printable(error.message[:4000]),
        place=printable(error.place[:4000]),
        traceback=printable(error.traceback[-64_000:]),
    )
    if isinstance(error, FilesLostError):
        for winners in task.reads:
            if winners.stage == error.stage:
                attempts = ungroup_ranges(winners.tasks)
                lost = group_ranges({index: attempts[index] for index in error.indexes})
                failure.lost.CopyFrom(pb.Winners(stage=error.stage, tasks=lost))
    return failure
