"""Tells how a job ended: its counters, or the probable cause of its failure."""

import sys
from typing import TYPE_CHECKING

from kreduce_cli.errors import printable, say

if TYPE_CHECKING:
    from kreduce_operator.progress import Progress


def tell_verdict(progress: "Progress") -> int:
    """Returns the exit status."""
    for line in progress.warnings:
        say(f"warning: {line}")
    if progress.phase == "Succeeded":
        for name, value in sorted(progress.counters.items()):
            print(f"{printable(name)}: {value}", file=sys.stderr)
        if skipped := progress.counters.get("kreduce.bad_records"):
            records = "1 bad record was" if skipped == 1 else f"{skipped:,} bad records were"
            say(f"{records} skipped: see _skipped.jsonl in the output folder (-o)")
        return 0
    causes = [failure for failure in progress.failures if failure.message[:80] in progress.message]
    if causes and causes[-1].traceback:
        print(printable(causes[-1].traceback.rstrip()), file=sys.stderr)
    say(f"the job failed: {progress.message}")
    return 1
