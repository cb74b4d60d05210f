"""This process's control group, in version 2 or 1.

A container mostly sees its own group as the top. Under Slurm or systemd, and in a privileged pod,
it lies deeper, and any group above it may have the tightest limit.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


class Cgroup:
    def __init__(self, top: str = "/sys/fs/cgroup", membership: str = "/proc/self/cgroup") -> None:
        self._top = Path(top)
        self._paths: dict[str, str] = {}  # by controller. Version 2 has the one named ""
        for line in _words(Path(membership)):
            controllers, _, path = line.partition(":")[2].partition(":")
            self._paths |= dict.fromkeys(controllers.split(","), path)

    def cpus(self) -> int | None:
        limits = (
            _words(each / "cpu.max")
            or _words(each / "cpu.cfs_quota_us") + _words(each / "cpu.cfs_period_us")
            for each in self._folders("cpu")
        )
        shares = (int(each[0]) / int(each[1]) for each in limits if each and each[0].isdigit())
        return min(map(math.ceil, shares), default=None)

    def memory(self) -> int | None:
        names = "memory.max", "memory.limit_in_bytes"
        limits = (w for each in self._folders("memory") for n in names for w in _words(each / n))
        return min((int(limit) for limit in limits if limit.isdigit()), default=None)

    def oom_kills(self) -> int:
        for each in self._folders("memory"):
            words = _words(each / "memory.events") or _words(each / "memory.oom_control")
            if "oom_kill" in words:
                return int(words[words.index("oom_kill") + 1])
        return 0

    def _folders(self, controller: str) -> Iterator[Path]:
        """The process's own cgroup folder, and then those above. Some may not exist."""
        name = controller if controller in self._paths else ""
        own = Path(self._paths.get(name, "").lstrip("/"))
        return (self._top / name / each for each in (own, *own.parents) if ".." not in each.parts)


def _words(path: Path) -> list[str]:
    with suppress(OSError):
        return path.read_text(errors="replace").split()
    return []
