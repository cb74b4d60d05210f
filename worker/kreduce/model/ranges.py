"""Sets of task indexes written as ranges, `0-4,6`, which keep a status small."""

from collections.abc import Iterable, Iterator, Mapping


def to_ranges(indexes: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for index in sorted(indexes):
        if runs and runs[-1][1] == index - 1:
            runs[-1][1] = index
        else:
            runs.append([index, index])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def from_ranges(text: str) -> Iterator[int]:
    for run in filter(None, text.split(",")):
        first, _, last = run.partition("-")
        yield from range(int(first), int(last or first) + 1)


def group_ranges(labels: Mapping[int, object]) -> dict[str, str]:
    """{0: "a", 1: "a", 2: "b"} becomes {"a": "0-1", "b": "2"}."""
    groups: dict[object, list[int]] = {}
    for index, label in labels.items():
        groups.setdefault(label, []).append(index)
    return {str(label): to_ranges(indexes) for label, indexes in groups.items()}


def ungroup_ranges(groups: Mapping[str, str]) -> dict[int, str]:
    return {index: label for label, text in groups.items() for index in from_ranges(text)}
