"""Leases shares of a step's rate to its workers. The shares in use never add up to more."""

from typing import NamedTuple

from kreduce.model.rate import RATE_LEASE_SECONDS


class _Lease(NamedTuple):
    share: float
    ends: float


class RateLeases:
    def __init__(self, not_before: float) -> None:
        """Until `not_before`, workers may still use the leases of an earlier coordinator."""
        self._not_before = not_before
        self._leases: dict[str, _Lease] = {}  # by worker, the oldest first
        self._leased = 0.0

    def renew(self, worker: str, in_use: float, fair: float, rate: float, now: float) -> float:
        """A worker's share: its `fair` one, as far as the others have given theirs back.

        It may go on with the one `in_use` until the answer reaches it, so that still counts.
        """
        self._release(worker)
        while (oldest := next(iter(self._leases), None)) and self._leases[oldest].ends <= now:
            self._release(oldest)
        share = max(0.0, min(fair, rate - self._leased)) if now >= self._not_before else 0.0
        if held := max(share, in_use):
            self._leases[worker] = _Lease(held, now + RATE_LEASE_SECONDS)
            self._leased += held
        return share

    def _release(self, worker: str) -> None:
        if lease := self._leases.pop(worker, None):
            self._leased = self._leased - lease.share if self._leases else 0.0
