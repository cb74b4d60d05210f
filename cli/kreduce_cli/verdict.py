"""Tells how a job ended: its counters, or the probable cause of its failure."""

import sys
from typing import TYPE_CHECKING

from kreduce_client.errors import printable, say
from kreduce_client.job import cause_of_failure
from kreduce_client.summary import tell_notes

if TYPE_CHECKING:
    from kreduce_operator.coordinator.progress import Progress

WORTH_A_CACHE_SECONDS = 60


def cache_hint(progress: "Progress", seconds: float) -> str:
    """The advice for a job without a cache that lost much work, or else nothing."""
    has_lost_work = progress.phase == "Failed" and any(each.completed for each in progress.stages)
    if not has_lost_work or seconds < WORTH_A_CACHE_SECONDS:
        return ""
    return "with --cache DIR (spec.cache), the next run would not repeat the tasks that finished"


def tell_verdict(progress: "Progress", has_cache: bool, seconds: float) -> int:
    """Says how the job ended, and returns the exit status."""
    tell_notes(progress)
    if progress.phase == "Succeeded":
        for name, value in sorted(progress.counters.items()):
            print(f"{printable(name)}: {value}", file=sys.stderr)
        return 0
    if (cause := cause_of_failure(progress)) and cause.traceback:
        print(printable(cause.traceback.rstrip()), file=sys.stderr)
    if not has_cache and (hint := cache_hint(progress, seconds)):
        say(hint)
    say(f"the job failed: {progress.message}")
    return 1
