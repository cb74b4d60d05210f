"""Which attempts of an earlier coordinator this one takes over, and how long it waits for them."""

from kreduce.model.spec import MAX_TASKS
from kreduce_operator.scheduler.attempt import AttemptId
from kreduce_operator.scheduler.stage import Stage

ADOPTION_SECONDS = 4.0  # for workers to find a new coordinator and say what they run
ADOPTION_LULL_SECONDS = 2.0  # thousands take longer, so it goes on while they keep coming


class Adoption:
    def __init__(self, resumed: Stage, epoch: int) -> None:
        # Only here can an earlier coordinator have given out the same input as this one would.
        self._resumed = resumed
        self._epoch = epoch
        self._adopted: set[AttemptId] = set()
        self._adopted_by_last_tick = 0

    def adopt(self, id: AttemptId, stage: Stage) -> bool:
        """Whether the attempt is taken over into the present stage. None is taken twice."""
        epoch, generation, _ = map(int, id.name.split("-"))
        same_input = stage is self._resumed and generation == stage.generation
        wanted = id.stage == stage.name and id.task < stage.total and id.task not in stage.winners
        inherited = 0 < epoch < self._epoch and id not in self._adopted
        if len(self._adopted) > 2 * MAX_TASKS or not (inherited and same_input and wanted):
            return False
        self._adopted.add(id)
        return True

    def tick(self, now: float) -> None:
        if self._adopted_by_last_tick < len(self._adopted):
            self._adopted_by_last_tick = len(self._adopted)
            self._resumed.hold_unclaimed(now + ADOPTION_LULL_SECONDS)
