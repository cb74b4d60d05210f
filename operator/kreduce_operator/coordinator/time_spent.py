"""Where a job's time has gone: to which step and round and, with `profile`, to which code."""

from collections import defaultdict

from kreduce_operator.coordinator.progress import FunctionTime, Progress, StageProfile, StepStatus
from kreduce_operator.scheduler.attempt import Attempt, Profile

KEPT_ROUNDS = 20
PROFILED_STAGES = 20
SHOWN_FUNCTIONS = 5
_KEPT_FUNCTIONS = 200


class StepTimes:
    """The time in which any task of a step ran. Stages run one at a time, so none overlaps."""

    def __init__(self, saved: Progress | None) -> None:
        self.counted_to = 0.0
        self._steps: dict[str, float] = defaultdict(float)
        self._rounds: dict[str, dict[int, float]] = defaultdict(dict)
        for step in saved.steps if saved else ():
            self._steps[step.name] = step.seconds
            first = step.round + 1 - len(step.round_seconds)
            self._rounds[step.name] = dict(enumerate(step.round_seconds, first))

    def add(self, step: str, round: int, start: float, end: float) -> None:
        """Counts an attempt's time. Attempts must come in the order of their ends."""
        seconds, self.counted_to = end - max(start, self.counted_to), end
        self._steps[step] += seconds
        if round:
            rounds = self._rounds[step]
            rounds[round] = rounds.get(round, 0) + seconds
            rounds.pop(round - KEPT_ROUNDS, None)

    def uncounted(self, running: list[Attempt], now: float) -> float:
        """The time of the attempts that have not ended yet."""
        return now - max(min((each.started for each in running), default=now), self.counted_to)

    def fill_in(self, step: StepStatus) -> None:
        step.seconds, rounds = round(self._steps[step.name], 2), self._rounds[step.name]
        shown = range(max(1, step.round + 1 - KEPT_ROUNDS), step.round + 1)
        step.round_seconds = [round(rounds.get(number, 0), 2) for number in shown]


class Profiles:
    """The sums over each stage's completed tasks, and over all of its rounds."""

    def __init__(self, saved: Progress | None) -> None:
        self._stages: dict[str, Profile] = {}
        for each in saved.profile if saved else ():
            functions = {function.name: function.seconds for function in each.functions}
            self._stages[each.stage] = Profile(dict(each.seconds), functions)

    def add(self, stage: str, task: Profile) -> None:
        own = self._stages.setdefault(stage, Profile({}, {}))
        for total, more in zip(own, task, strict=True):
            for name, seconds in more.items():
                if name in total or len(total) < _KEPT_FUNCTIONS:
                    total[name] = total.get(name, 0) + seconds

    def longest(self) -> list[StageProfile]:
        """The stages that took longest, in the order in which they ran."""
        totals = {stage: sum(own.parts.values()) for stage, own in self._stages.items()}
        shown = sorted(totals, key=totals.__getitem__)[-PROFILED_STAGES:]
        return [_status_of(stage, own) for stage, own in self._stages.items() if stage in shown]


def _status_of(stage: str, profile: Profile) -> StageProfile:
    slowest = sorted(profile.functions.items(), key=lambda each: -each[1])[:SHOWN_FUNCTIONS]
    parts = {part: round(seconds, 3) for part, seconds in profile.parts.items()}
    return StageProfile(stage, parts, [FunctionTime(name, round(s, 3)) for name, s in slowest])
