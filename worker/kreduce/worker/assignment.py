"""The tasks of one poll. Very short tasks come several at a time, since a call costs more."""

import threading
import time
from collections import deque
from collections.abc import Iterator

from kreduce.protocol import coordinator_pb2 as pb

BATCH_SECONDS = 0.05
OVERDUE_SECONDS = 0.5


class Assignment:
    def __init__(self, reply: pb.PollReply) -> None:
        self._task = reply.task if reply.HasField("task") else None
        self._more = deque(reply.more)
        self._reports: list[pb.Report] = []
        self._began = time.monotonic()
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[pb.Task]:
        if not self._task:
            return
        yield self._task
        while True:
            with self._lock:
                if not self._more:
                    return
                id = self._more.popleft()
            task = pb.Task()
            task.CopyFrom(self._task)
            task.id.CopyFrom(id)
            yield task

    @property
    def age(self) -> float:
        return time.monotonic() - self._began

    def add(self, report: pb.Report) -> None:
        with self._lock:
            self._reports.append(report)

    def next_poll(self, worker: str, processes: int, shape: pb.Shape | None) -> pb.PollRequest:
        """Asks for as many tasks as would fill BATCH_SECONDS at the pace of these."""
        with self._lock:
            done = sum(report.HasField("result") for report in self._reports)
            room = int(done * BATCH_SECONDS / max(self.age, 1e-3))
            return pb.PollRequest(
                worker=worker, processes=processes, reports=self._reports, room=room, shape=shape
            )

    def overdue(self) -> list[pb.Report]:
        """For a heartbeat: a slow task holds up neither the reports before it nor tasks behind."""
        if self.age < OVERDUE_SECONDS:
            return []
        with self._lock:
            self._reports += [pb.Report(id=id) for id in self._more]
            self._more.clear()
            return list(self._reports)
