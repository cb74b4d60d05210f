"""A worker's share of its step's rate, which it divides among its busy task processes."""

import threading
from collections.abc import Sequence

from kreduce.worker.slot import Slot


class RateShare:
    def __init__(self, slots: Sequence[Slot]) -> None:
        self._slots = slots
        self._lock = threading.Lock()
        self.per_second = self._ends = 0.0

    def renew(self, per_second: float, ends: float) -> None:
        self.per_second, self._ends = per_second, ends
        self.divide()

    def divide(self) -> None:
        """Shares shrink before others grow, so that their sum is never too large."""
        with self._lock:
            busy = [slot for slot in self._slots if slot.is_busy]
            shares = dict.fromkeys(self._slots, 0.0) | {
                s: self.per_second / len(busy) for s in busy
            }
            for slot in sorted(shares, key=lambda slot: shares[slot] - slot.rate_share[0]):
                slot.allow(shares[slot], self._ends)
