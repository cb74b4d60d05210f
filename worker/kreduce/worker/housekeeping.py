"""What a supervisor does to storage itself. None of it may cost a job anything when it fails."""

import sys
from collections.abc import Callable

import grpc

from kreduce.model.settings import LOGS_SUFFIX, JobSettings
from kreduce.output.staging import clean
from kreduce.protocol import coordinator_pb2 as pb
from kreduce.protocol import file_name
from kreduce.storage import is_away, storage_at


def sweep(settings: JobSettings, find_deleted: Callable[[list[str]], list[str]]) -> None:
    """Removes the files of deleted jobs. It lists first, so a new job is never among them."""
    root = settings.scratch_root
    try:
        storage = storage_at(root)
        others = {name.removesuffix(LOGS_SUFFIX) for name in storage.names(root)} - {settings.uid}
        for uid in others.intersection(find_deleted(sorted(others))) if others else ():
            from kreduce.worker.given_tables import remove_noted  # which loads the engine

            remove_noted(f"{root}/{uid}")
            clean(f"{root}/{uid}")
            storage.remove_tree(f"{root}/{uid}{LOGS_SUFFIX}")
    except (OSError, grpc.RpcError) as error:
        if not is_away(error):  # the plan is about to say that
            print(f"kreduce: could not sweep {root}: {error}", file=sys.stderr)


def keep_log(
    settings: JobSettings, id: pb.AttemptId, printed: bytes, failure: pb.Failure | None
) -> None:
    """Stores what an attempt printed, and why it failed, as LOGS/STAGE/TASK-ATTEMPT.log."""
    if failure:
        traceback = b"" if printed.endswith(said := failure.traceback.encode()) else said
        traceback = settings.with_code_name(traceback.decode()).encode()
        place = f" at {failure.place}" if failure.place else ""
        parts = printed, traceback, f"{failure.reason}: {failure.message}{place}".encode()
        printed = b"".join(part.rstrip(b"\n") + b"\n" for part in parts if part)
    if printed:
        path = f"{settings.logs}/{id.stage}/{file_name(id.index, id.attempt)}.log"
        try:
            storage_at(path).write(path, printed, parents=True)
        except OSError as error:
            print(f"kreduce: could not keep a log: {error}", file=sys.stderr)
