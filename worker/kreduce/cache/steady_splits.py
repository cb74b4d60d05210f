"""Splits for a job with a cache: those of the last run stay, and only other files are cut anew.

A split is either whole files or a range of one file. It stays while its files are unchanged and
still next to each other, so the order of records is always that of the input.
"""

from collections.abc import Callable, Iterator
from itertools import groupby

from kreduce.formats.source import Piece
from kreduce.inputs.reader import Reader
from kreduce.inputs.splitting import Sizing, cut_splits, size_splits
from kreduce.inputs.survey import Survey

Split = list[Piece]
# So few files get a task each, and a change to one then redoes no other. A combiner is slower on
# small tasks, so its input must also be small.
_FEW_FILES = 256
_SMALL = 16 << 20


def steady_splits(
    survey: Survey,
    old: list[list[Split]],
    capacity: int,
    is_combined: bool,
    advance: Callable[[], None],
) -> list[Split]:
    """At least one split, in input order. `old` has those of earlier runs, the preferred first."""
    stretches = list(_stretches(survey.files, old))
    fresh = [each for each in stretches if isinstance(each, Piece)]
    share = sum(file.size for file in fresh) / max(1, sum(file.size for file in survey.files))
    sizing = size_splits(survey.reader, fresh, int(survey.size * share), capacity, is_combined)
    is_small = not is_combined or survey.size * share <= _SMALL
    packs = bool(survey.reader.options.split_size) or len(fresh) > _FEW_FILES or not is_small
    splits: list[Split] = []
    for is_fresh, alike in groupby(stretches, lambda each: isinstance(each, Piece)):
        if is_fresh:
            files = [each for each in alike if isinstance(each, Piece)]
            splits += _cut(survey.reader, files, sizing, packs, advance)
        else:
            splits += [split for each in alike if isinstance(each, list) for split in each]
    return splits or [[]]


def _stretches(files: list[Piece], old: list[list[Split]]) -> Iterator[Piece | list[Split]]:
    """In order: each file that must be cut, and the old splits of the others."""
    runs, at = list(map(_by_first_file, old)), 0
    while at < len(files):
        for splits in (run[files[at]] for run in runs if files[at] in run):
            covered = list(map(_whole, splits[0]))
            if files[at : at + len(covered)] == covered:
                yield splits
                at += len(covered)
                break
        else:
            yield files[at]
            at += 1


def _by_first_file(splits: list[Split]) -> dict[Piece, list[Split]]:
    """The split that begins with each file, or all those that it was cut into."""
    found: dict[Piece, list[Split]] = {}
    for split in filter(None, splits):
        own = found.setdefault(_whole(split[0]), [])
        if not split[0].start:  # a file may be listed twice
            own.clear()
        own.append(split)
    return found


def _cut(
    reader: Reader, files: list[Piece], sizing: Sizing, packs: bool, advance: Callable[[], None]
) -> list[Split]:
    splits: list[Split] = []
    room = -1
    for file in files:
        own = cut_splits(reader, [file], sizing, advance)
        if packs and len(own) == 1 and sizing.weigh(file) <= room:
            splits[-1] += own[0]
        else:
            splits += own
            room = sizing.split if len(own) == 1 else -1
        room -= sizing.weigh(file)
    return splits


def _whole(piece: Piece) -> Piece:
    return piece._replace(start=0, end=piece.size)
