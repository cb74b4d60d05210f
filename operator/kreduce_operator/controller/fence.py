"""Tells whether a job is still this operator process's, or another has written its status."""

from typing import NamedTuple


class Stamp(NamedTuple):
    """What tells one version of a job's status from another."""

    epoch: int
    checkpoint: str | None


class Fence:
    """Writes carry the resource version, so none is made without a look at the status before."""

    def __init__(self, resumed_from: Stamp) -> None:
        self.claimed = False  # whether this process has saved an epoch of its own
        self._resumed_from = resumed_from
        self._epoch = resumed_from.epoch

    def claim(self, epoch: int) -> None:
        self.claimed, self._epoch = True, epoch

    def holds(self, seen: Stamp) -> bool:
        # Until this process has written, the last one may still save winners, and act on them.
        return seen.epoch <= self._epoch if self.claimed else seen == self._resumed_from
