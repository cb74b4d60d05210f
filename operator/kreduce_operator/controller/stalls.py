"""Why a job does not advance, and whether that counts against its start timeout."""

import time

from kreduce_operator.controller import diagnosis
from kreduce_operator.controller.crew import Crew
from kreduce_operator.controller.diagnosis import Cause
from kreduce_operator.coordinator.coordinator import Coordinator

STALL_SECONDS = 3  # a normal start meets obstacles that last a moment


class StallWatch:
    def __init__(self, coordinator: Coordinator, crew: Crew) -> None:
        self._coordinator = coordinator
        self._crew = crew
        self._workerless_since = time.monotonic()

    async def look(self, output_holder: Cause | None) -> tuple[Cause | None, bool]:
        """The cause, if one is known, and whether the job lacks a worker for more than its turn."""
        coordinator, now = self._coordinator, time.monotonic()
        wants_none = coordinator.verdict or not coordinator.wanted_workers
        if output_holder or coordinator.workers or coordinator.workers_unreachable or wants_none:
            self._workerless_since = now
            stall = Cause(*coordinator.stall) if coordinator.stall else None
            return output_holder or stall, False
        waited = now - self._workerless_since
        if waited < min(STALL_SECONDS, coordinator.settings.spec.start_timeout_seconds - 1):
            return None, True
        cause = await self._crew.why_none_starts(waited)
        return cause, not (cause and cause.reason in diagnosis.TURNS)
