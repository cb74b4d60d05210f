"""Why a job does not advance, and whether that counts against its start timeout."""

import time
from typing import NamedTuple

from kreduce.model.reasons import Reason
from kreduce.model.shapes import Shape
from kreduce_operator.controller import diagnosis
from kreduce_operator.controller.crew import Crew
from kreduce_operator.controller.diagnosis import Cause
from kreduce_operator.coordinator.coordinator import Coordinator

STALL_SECONDS = 3  # a normal start meets obstacles that last a moment
# A larger pod may get a node from an autoscaler, but one that is refused will stay so.
REFUSED_SECONDS = 10


class Stall(NamedTuple):
    cause: Cause | None = None  # if one is known
    is_held_up: bool = False  # the job lacks a worker for more than its turn
    lacks_memory: bool = False  # that worker is for a task which ran out of memory


class StallWatch:
    def __init__(self, coordinator: Coordinator, crew: Crew) -> None:
        self._coordinator = coordinator
        self._crew = crew
        self._workerless_since = time.monotonic()

    async def look(self, output_holder: Cause | None) -> Stall:
        coordinator, now = self._coordinator, time.monotonic()
        wanted = [] if coordinator.verdict else list(coordinator.staffing.wanted)
        is_served = coordinator.busy_workers or any(map(coordinator.has_worker_of, wanted))
        if output_holder or is_served or coordinator.workers_unreachable or not wanted:
            self._workerless_since = now
            stall = Cause(*coordinator.stall) if coordinator.stall else None
            return Stall(output_holder or stall)
        waited = now - self._workerless_since
        if waited < min(STALL_SECONDS, coordinator.settings.spec.start_timeout_seconds - 1):
            return Stall(None, True, bool(wanted[0].doublings))
        stalls = [await self._why_missing(shape, waited) for shape in wanted]
        # A pod that can never start may hold the quota for which another shape waits its turn.
        return next((each for each in stalls if each.cause and each.is_held_up), stalls[0])

    async def _why_missing(self, shape: Shape, waited: float) -> Stall:
        if cause := await self._crew.why_none_starts(shape, waited):
            cause = cause._replace(message=self._subject(shape) + cause.message)
            if shape.doublings and cause.reason == Reason.POD_REFUSED and waited > REFUSED_SECONDS:
                self._coordinator.abort(Reason.OUT_OF_MEMORY, cause.message)
        return Stall(cause, not (cause and cause.reason in diagnosis.TURNS), bool(shape.doublings))

    def _subject(self, shape: Shape) -> str:
        """What the missing worker is for, as the start of a message."""
        step = f"step {shape.step}: " if shape.step else ""
        stage = self._coordinator.scheduler.stage
        if not (tasks := [task for task, n in stage.doublings.items() if n == shape.doublings]):
            return step
        return f"{step}{stage.name} task {min(tasks)} ran out of memory, and needs a larger pod: "
