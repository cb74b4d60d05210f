"""A worker's share of its step's rate, which it divides among its busy task processes."""

import threading
from collections.abc import Sequence

from kreduce.worker.slot import Slot


class RateShare:
    def __init__(self, slots: Sequence[Slot]) -> None:
        self._slots = slots
        self._lock = threading.Lock()
        self.per_second = self._rate = self._ends = 0.0

    def renew(self, per_second: float, rate: float, ends: float) -> None:
        with self._lock:
            self.per_second, self._rate, self._ends = per_second, rate, ends
        self.divide()

    def divide(self) -> None:
        """Shares shrink before others grow, so that their sum is never too large."""
        with self._lock:
            # A share of one step's rate is none of the next step's.
            busy = [slot for slot in self._slots if slot.rate and slot.rate == self._rate]
            shares = dict.fromkeys(self._slots, 0.0) | {
                s: self.per_second / len(busy) for s in busy
            }
            for slot in sorted(shares, key=lambda slot: shares[slot] - slot.rate_share[0]):
                slot.allow(shares[slot], self._ends)
