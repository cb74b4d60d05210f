"""A page of memory that a task process shares with its supervisor.

It costs the task no system call, and can still be read when the task is stuck or dead.

A task tells how far it is in two steps. Its reader says what is coming, by `expect`, and its loop
adds to `records[0]` after each call. The supervisor reads `records[0]` and `share`.
"""

import contextlib
import mmap
import time
from collections.abc import Iterator

SIZE = 1024


class Pulse:
    def __init__(self, descriptor: int = -1) -> None:
        page = memoryview(mmap.mmap(descriptor, SIZE))
        # progress[0] grows with each record read, key reduced or block moved.
        self.progress = page[0:8].cast("Q")
        self._lease_end = page[8:16].cast("d")
        self.size = page[16:24].cast("Q")  # size[0] is the bytes that the task reads
        self._figures = page[24:112]
        self._of_input = page[24:80]
        self.records = page[24:32].cast("Q")  # records[0] is those that the mapper has done
        self.passed = page[32:40].cast("Q")  # passed[0] is the bytes of `expect_bytes` so far
        self._stored = page[40:48].cast("Q")
        # Two points of records and share, between which the task is.
        self._span = page[48:80].cast("d")
        self.calls = page[80:88].cast("Q")  # calls[0] is those of a slow mapper, with retries
        self.backup = page[88:96].cast("Q")  # backup[0] is the protocol's Backup
        # is_spoilt[0]: a call was cut off, so job code's pipes and sockets may be out of step.
        self.is_spoilt = page[96:104].cast("Q")
        # The supervisor writes these: the protocol's `wind_down`, `spare` and `rate`, and this
        # process's share of that rate with the time at which it ends.
        self.wind_down = page[104:112].cast("Q")
        self.spare = page[112:120].cast("Q")
        self.rate = page[120:128].cast("d")
        self.rate_share = page[128:144].cast("d")
        self._place = page[144:]
        # A file for the place, if the supervisor too may die: Kubernetes' termination log.
        self.last_words: str | None = None

    def advance(self) -> None:
        self.progress[0] += 1

    def start_over(self) -> None:
        """Sets the records and the share to zero, and forgets what was expected."""
        self._figures[:] = bytes(len(self._figures))

    @contextlib.contextmanager
    def phase(self, records: int) -> Iterator[None]:
        """The share and the records start over for a further mapper. Afterwards they are back."""
        figures = self._of_input
        before, figures[:] = bytes(figures), bytes(len(figures))
        self.expect(records, 1.0)
        yield
        figures[:] = before

    def expect(self, records: int, share: float | None = None) -> None:
        """So many more records have been read. Once they are done, so is `share` of the input.

        By default that is the share of `expect_bytes` that has been passed.
        """
        span = self._span
        span[0], span[1] = self.records[0], self._share_by_records()
        span[2] += records
        span[3] = max(span[1], self._share_by_bytes() if share is None else share)

    def expect_bytes(self, size: int) -> None:
        """The input has so many more bytes of intermediate files, whose records are not counted."""
        self._stored[0] += size

    @property
    def share(self) -> float:
        """How much of the task's input is done, from 0 to 1. It stays 0 if the task cannot tell."""
        share = self._share_by_records() if self._span[2] else self._share_by_bytes()
        return min(share, 1.0) if share > 0 else 0.0

    def _share_by_records(self) -> float:
        first, start, last, end = self._span
        way = min((self.records[0] - first) / (last - first), 1.0) if last > first else 1.0
        return float(start + (end - start) * way)

    def _share_by_bytes(self) -> float:
        return self.passed[0] / size if (size := self._stored[0]) else 0.0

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
