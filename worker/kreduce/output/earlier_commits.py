"""The commits of other jobs in an output folder, which must be whole before a job adds to it."""

import posixpath
from collections.abc import Callable

from kreduce.model.reasons import Reason, TaskError
from kreduce.output.commit import StagingLostError
from kreduce.output.staging import STAGING_PREFIX, Staging, staging_folders
from kreduce.output.takeover import Takeover
from kreduce.storage import storage_at

_TRIES = 3  # the job itself may still be at it, and take a file from under this one


def finish_commits(
    output: str, own_uid: str | None = None, before_change: Callable[[], None] = lambda: None
) -> bool:
    """Finishes all that have begun, but for the job's own. Returns whether there was one.

    The latest goes first, since it may replace the others.
    """
    found, failures, by_hand = False, 0, own_uid is None
    while True:
        commits = [Takeover(each, before_change, by_hand) for each in _others(output, own_uid)]
        if not (begun := [(each, record) for each in commits if (record := each.find_record())]):
            return found
        commit, record = max(begun, key=lambda each: each[1].began)
        try:
            found |= commit.run(record)
        except (FileNotFoundError, StagingLostError) as error:
            found = True
            if (failures := failures + commit.staging.commit_has_begun) == _TRIES:
                raise StagingLostError(f"{error}: {commit.how_to_give_up(record)}") from None
        except TaskError as error:
            if error.reason == Reason.STORAGE_ERROR:
                way_out = commit.how_to_give_up(record)
                error.message += f": if that lasts, give the earlier job's commit up: {way_out}"
            # If a Delta table has refused it and it was given up, a later job can go on.
            if by_hand or error.reason != Reason.OUTPUT_EXISTS or commit.staging.commit_has_begun:
                raise
            found = True


def fence_out_others(own: Staging, own_uid: str, before_change: Callable[[], None]) -> None:
    """After this no job that is in the folder can begin a commit, and none is half done."""
    storage = storage_at(own.path, before_change)
    for other in _others(own.output, own_uid):
        if not other.commit_has_begun and (fence := storage.stat(other.fence)):
            storage.discard([fence], own.fence)
    # A commit that begins just now looks for its fence next, so one of the two sees the other.
    finish_commits(own.output, own_uid, before_change)


def _others(output: str, own_uid: str | None) -> list[Staging]:
    own = f"{STAGING_PREFIX}{own_uid}-"
    folders = staging_folders(output)
    return [each for each in folders if not posixpath.basename(each.path).startswith(own)]
