"""Web server logs become each user's visits: runs of requests at most `gap` seconds (1800) apart.

The logs are in the Common or Combined Log Format, and a user who is not logged in goes by their
address. The mapper just raises on a corrupt line: `maxBadRecords` says how many may be skipped.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import kreduce

GAP = float(kreduce.params.get("gap", "1800"))
REQUEST = re.compile(r'(?P<address>\S+) \S+ (?P<user>\S+) \[(?P<time>[^]]+)\] ".*?" \d{3} [-\d]')

output_format = "jsonl"
sort_values = True


def mapper(path: str, line: str) -> Iterator[tuple[str, datetime]]:
    request = REQUEST.match(line)
    if not request:
        raise ValueError("not a line of a web server's log")
    time = datetime.strptime(request["time"], "%d/%b/%Y:%H:%M:%S %z").astimezone(UTC)
    yield request["address"] if request["user"] == "-" else request["user"], time


def reducer(user: str, times: Iterator[datetime]) -> Iterator[tuple[None, dict[str, Any]]]:
    visit: dict[str, Any] = {}
    for time in times:
        if visit and (time - visit["end"]).total_seconds() > GAP:
            yield None, visit
            visit = {}
        visit = visit or {"user": user, "start": time, "end": time, "requests": 0}
        visit["end"] = time
        visit["requests"] += 1
    yield None, visit
