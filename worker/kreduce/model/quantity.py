"""Sizes, written as Kubernetes quantities: `1000`, `64Ki`, `1.5G`."""

import re

_UNITS = {
    "": 1,
    **{unit: 1000**power for power, unit in enumerate("kMGTP", 1)},
    **{f"{unit}i": 1024**power for power, unit in enumerate("KMGTP", 1)},
}
SIZE_PATTERN = r"^([0-9]+(?:\.[0-9]+)?)(k|Ki|[MGTP]i?)?$"


def parse_size(size: int | str) -> int:
    match = re.fullmatch(SIZE_PATTERN, str(size))
    count = int(float(match[1]) * _UNITS[match[2] or ""]) if match else 0
    if count < 1:
        raise ValueError(f"{size!r} is not a size: write one like 1000, 64Ki or 2Gi")
    return count


def show_size(count: int) -> str:
    for unit in ("Ti", "Gi", "Mi", "Ki"):
        if count >= _UNITS[unit]:
            return f"{count / _UNITS[unit]:.4g}{unit}"
    return str(count)
