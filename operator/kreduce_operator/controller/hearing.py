"""How often workers should call, and whether their silence is more likely the operator's fault.

If the workers of several nodes all fall silent at once, replacing them would lose their work, and
the new ones would not get through either.
"""

import time
from collections.abc import Iterable

from kreduce_operator.controller import diagnosis
from kreduce_operator.k8s.names import Manifest

QUIET_SECONDS = 5  # between the longest pause and a lease
PATIENCE_SECONDS = 120  # after that, the nodes may really all be gone
HEARTBEATS_A_SECOND = 1000  # of all workers together, which take about half a core
LONGEST_PAUSE_SECONDS = 2.5  # leaves time within a lease for one heartbeat to time out


def heartbeat_pause(workers: int) -> float:
    return min(workers / HEARTBEATS_A_SECOND, LONGEST_PAUSE_SECONDS)


class Hearing:
    def __init__(self) -> None:
        self.last_call = time.monotonic()
        self._expected_since = self.last_call

    def workers_unreachable(self, pods: Iterable[Manifest]) -> bool:
        """Whether no call gets through. Ask once a second, with the pods of running jobs."""
        now = time.monotonic()
        if now - self.last_call < 1:
            return False
        nodes = {
            pod["spec"]["nodeName"]
            for pod in pods
            if diagnosis.is_running(pod) and not diagnosis.ending(pod)
        }
        if len(nodes) < 2:
            self._expected_since = now
        return QUIET_SECONDS < now - max(self.last_call, self._expected_since) < PATIENCE_SECONDS
