"""The format `webdataset`: a tar file in which neighbours with one name make a sample."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from kreduce.formats.damage import refusing_damage
from kreduce.formats.interface import FileFormat
from kreduce.formats.source import (
    MAX_WHOLE_FILE,
    Batch,
    MisfitValueError,
    Record,
    Source,
    bad_input,
    in_batches,
)
from kreduce.model.place import Place
from kreduce.model.quantity import show_size

if TYPE_CHECKING:
    from tarfile import TarInfo

_REMEMBERED = 10_000  # samples, by which a file shows that it is not in order


class WebDataset(FileFormat):
    takes_archives = True

    def read(self, source: Source) -> Iterator[Batch]:
        return in_batches(source, _samples(source))


def _samples(source: Source) -> Iterator[Record]:
    from kreduce.formats.tar import headers, open_tar

    seen: dict[str, tuple[str, ...]] = {}
    with (
        refusing_damage(source, "tar", "tar") as file,
        open_tar(file) as archive,
    ):
        for number, (key, members) in enumerate(
            groupby(_members(headers(archive)), itemgetter(0)), 1
        ):
            sample: dict[str, Any] = {}
            size, problem = 0, ""
            for _, extension, member in members:
                size += member.size
                problem = problem or _problem_with(member, extension in sample, size)
                if not problem and (content := archive.extractfile(member)):
                    sample[extension] = content.read()
            if problem:
                way_out = "or skip such samples with maxBadRecords (--max-bad-records)"
                place = Place(source.name, "record", number)
                source.skip(MisfitValueError(place, f"{problem}, {way_out}"), key)
                continue
            if key in seen and sample.keys().isdisjoint(seen[key]):
                problem = f"the members of the sample {key!r} do not lie together"
                raise bad_input(source.name, f"{problem}: pack it again with `tar --sort=name`")
            if len(seen) < _REMEMBERED:
                seen[key] = tuple(sample)
            yield number, {"__key__": key, **sample}, size


def _members(headers: Iterator["TarInfo"]) -> Iterator[tuple[str, str, "TarInfo"]]:
    """Each with its key and extension. Hidden files, notes and folders belong to no sample."""
    for member in headers:
        folder, slash, name = member.name.rpartition("/")
        stem, _, extension = name.partition(".")
        top = member.name.partition("/")[0]
        is_note = top.startswith("__") and top.endswith("__")
        if stem and extension and not (is_note or member.isdir()):
            yield folder + slash + stem, extension.lower(), member


def _problem_with(member: "TarInfo", is_repeated: bool, size: int) -> str:
    if not member.isreg():
        return f"{member.name!r} is a link or a device: pack it with `tar -h --hard-dereference`"
    if is_repeated:
        return f"{member.name!r} comes twice: give each sample a name of its own"
    if size > MAX_WHOLE_FILE:
        return f"a sample may have {show_size(MAX_WHOLE_FILE)} bytes: leave {member.name!r} out"
    return ""
