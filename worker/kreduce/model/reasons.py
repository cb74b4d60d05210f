"""Every reason for which a job waits or fails. docs/troubleshooting.md explains each."""

from collections.abc import Sequence
from enum import StrEnum

MORE_MEMORY = "raise resources.limits.memory (--memory)"


class Reason(StrEnum):
    # Another attempt would end the same way, so these fail the job at once.
    INVALID_JOB = "InvalidJob"
    INPUT_NOT_FOUND = "InputNotFound"
    INPUT_CHANGED = "InputChanged"
    CODE_CHANGED = "CodeChanged"
    BAD_INPUT = "BadInput"
    OUTPUT_EXISTS = "OutputExists"
    TOO_MANY_BAD_RECORDS = "TooManyBadRecords"
    LIMIT_EXCEEDED = "LimitExceeded"

    # These count against maxAttempts.
    JOB_ERROR = "JobError"
    TASK_CRASHED = "TaskCrashed"
    OUT_OF_MEMORY = "OutOfMemory"
    TASK_TIMEOUT = "TaskTimeout"
    DISK_FULL = "DiskFull"
    STORAGE_ERROR = "StorageError"
    REQUIREMENTS_FAILED = "RequirementsFailed"
    FILE_LOST = "FileLost"

    # These cost an attempt, but are not the task's fault.
    WORKER_LOST = "WorkerLost"

    # These end a job as a whole.
    NOT_CONVERGED = "NotConverged"
    DEADLINE_EXCEEDED = "DeadlineExceeded"
    START_TIMEOUT = "StartTimeout"
    BAD_IMAGE = "BadImage"
    WORKER_CRASHED = "WorkerCrashed"
    OPERATOR_UNREACHABLE = "OperatorUnreachable"
    INTERRUPTED = "Interrupted"

    # These make a job wait.
    NO_PROGRESS = "NoProgress"
    OUTPUT_BUSY = "OutputBusy"
    WAITING_FOR_QUOTA = "WaitingForQuota"
    WAITING_FOR_ROOM = "WaitingForRoom"
    OPERATOR_TOO_OLD = "OperatorTooOld"
    OPERATOR_ERROR = "OperatorError"

    # These make a job wait, and end it at startTimeoutSeconds.
    STORAGE_AWAY = "StorageAway"
    IMAGE_PULL_FAILED = "ImagePullFailed"
    UNSCHEDULABLE = "Unschedulable"
    POD_REFUSED = "PodRefused"
    CLAIM_NOT_BOUND = "ClaimNotBound"
    NODE_LOST = "NodeLost"
    POD_NOT_STARTED = "PodNotStarted"


FATAL = frozenset(
    {
        Reason.INVALID_JOB,
        Reason.INPUT_NOT_FOUND,
        Reason.INPUT_CHANGED,
        Reason.CODE_CHANGED,
        Reason.BAD_INPUT,
        Reason.OUTPUT_EXISTS,
        Reason.TOO_MANY_BAD_RECORDS,
        Reason.LIMIT_EXCEEDED,
    }
)


class TaskError(Exception):
    """Why an attempt failed. `message` is one line; `place` is an input file and line."""

    raised: BaseException | None = None  # what job code raised, if that is the cause

    def __init__(self, reason: Reason, message: str, *, place: str = "", traceback: str = ""):
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.place = place
        self.traceback = traceback


class FilesLostError(TaskError):
    """The files of some winners are missing or damaged, so their tasks must run again."""

    def __init__(self, stage: str, indexes: Sequence[int], message: str):
        super().__init__(Reason.FILE_LOST, message)
        self.stage = stage
        self.indexes = indexes


class UnfuseError(TaskError):
    """The task's TableSteps need a stage each. It is no failure: the job starts again."""

    def __init__(self, why: str) -> None:
        super().__init__(Reason.INVALID_JOB, why)
