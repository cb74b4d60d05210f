"""Says what is worth knowing of a job that has ended: reuse, warnings and where its time went."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kreduce_client.errors import printable, say

if TYPE_CHECKING:
    from kreduce_operator.coordinator.progress import Progress, StageStatus

MOST_NAMED_STAGES = 6


def tell_notes(progress: "Progress") -> None:
    _tell_reuse(progress.stages)
    for line in progress.warnings:
        say(f"warning: {line}")
    for line in profile_lines(progress):
        print(printable(line), file=sys.stderr)
    for unit in ("record", "file") if progress.phase == "Succeeded" else ():
        if skipped := progress.counters.get(f"kreduce.bad_{unit}s"):
            some = f"1 bad {unit} was" if skipped == 1 else f"{skipped:,} bad {unit}s were"
            say(f"{some} skipped: see _skipped.jsonl in the output folder (-o)")


def reuse_of(stage: "StageStatus") -> str:
    """What the cache did for a stage, if anything."""
    reused = f"reused {stage.reused:,} of {stage.total:,} task{'s' * (stage.total > 1)}"
    return "; ".join(filter(None, (stage.why, reused if stage.reused else "")))


def profile_lines(progress: "Progress") -> Iterator[str]:
    from kreduce.model.activity import PROFILE_PARTS

    for stage in progress.profile:
        if not (total := sum(stage.seconds.values())):
            yield f"{stage.stage}: too short to profile"
            continue
        shares = (f"{part} {stage.seconds.get(part, 0) / total:.0%}" for part in PROFILE_PARTS)
        yield f"{stage.stage}: {total:.2f} s in tasks: {', '.join(shares).replace('_', ' ')}"
        for each in stage.functions:
            yield f"  {each.seconds:8.2f} s {each.seconds / total:4.0%}  {each.name}"


def _tell_reuse(stages: "list[StageStatus]") -> None:
    whole = [each for each in stages if each.reused == each.total and not each.why]
    if is_folded := len(whole) > MOST_NAMED_STAGES:
        say(f"reused all tasks of {len(whole)} stages")
    for stage in stages:
        if reuse_of(stage) and not (is_folded and stage in whole):
            say(f"{stage.name}: {reuse_of(stage)}")
