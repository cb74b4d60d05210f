"""Notices a script that starts itself as a job, which each worker would then do again."""

import os
import sys
import traceback

from kreduce.program.loading import MODULE
from kreduce_client.errors import UsageError


def refuse_own_start(job: str) -> None:
    """Raises UsageError if the caller is the top level of this very job, which is being loaded."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        name, file = frame.f_globals.get("__name__"), frame.f_code.co_filename
        if frame.f_code.co_name != "<module>" or name == "__main__":
            continue
        # On a cluster a job's source is in no file, so its own name leads nowhere.
        is_gone = name == MODULE and job.endswith(".py") and not os.path.exists(job)
        if job == name or os.path.realpath(job) == os.path.realpath(file) or is_gone:
            raise UsageError(
                f"{job} starts itself as a job whenever it is loaded, so each worker would start"
                ' it again: put that call under `if __name__ == "__main__":`'
            )
