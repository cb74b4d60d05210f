"""A page of memory that a task process shares with its supervisor.

It costs the task no system call, and can still be read when the task is stuck or dead.
"""

import contextlib
import mmap
import time

SIZE = 1024


class Pulse:
    def __init__(self, descriptor: int = -1) -> None:
        page = memoryview(mmap.mmap(descriptor, SIZE))
        # progress[0] grows with each record read, key reduced or block moved.
        self.progress = page[0:8].cast("Q")
        self._lease_end = page[8:16].cast("d")
        self.size = page[16:24].cast("Q")  # size[0] is the bytes that the task reads
        self._place = page[24:]
        # A file for the place, if the supervisor too may die: Kubernetes' termination log.
        self.last_words: str | None = None

    def advance(self) -> None:
        self.progress[0] += 1

    @property
    def place(self) -> str:
        """What the task is reading, for the message if it crashes."""
        return bytes(self._place).partition(b"\0")[0].decode(errors="replace")

    @place.setter
    def place(self, text: str) -> None:
        data = text.encode(errors="replace")[: len(self._place) - 1] + b"\0"
        self._place[: len(data)] = data
        if self.last_words:
            with contextlib.suppress(OSError), open(self.last_words, "wb") as file:
                file.write(data[:-1])

    def extend_lease(self, until: float) -> None:
        self._lease_end[0] = until

    def await_lease(self) -> None:
        """Returns once the coordinator is known to regard this attempt as alive.

        If it has given the attempt up, the supervisor kills this process instead.
        """
        while time.monotonic() > self._lease_end[0]:
            time.sleep(0.05)
