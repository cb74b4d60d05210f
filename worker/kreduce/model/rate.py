"""Rates of calls, written as `50/s`, `3000/min` or `1000/h`."""

import re

_SECONDS = {"s": 1, "min": 60, "h": 3600}
RATE_LEASE_SECONDS = 3.0  # how long a worker may use its share of a rate without a word
RATE_PATTERN = r"^([0-9]{1,9}(?:\.[0-9]+)?)/(s|min|h)$"


def parse_rate(rate: object) -> float:
    """The calls a second."""
    found = re.fullmatch(RATE_PATTERN, rate) if isinstance(rate, str) else None
    if not (found and float(found[1])):
        raise ValueError(
            f"{rate!r:.80} is not a rate: write one like '50/s', '3000/min' or '1000/h'"
        )
    return float(found[1]) / _SECONDS[found[2]]
