"""Goes through the members that an archive's patterns match, also in archives inside it."""

import io
import posixpath
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import BinaryIO, cast

from kreduce.formats.decompression import content_of
from kreduce.formats.position import Position
from kreduce.formats.source import Member, Piece, bad_input, too_large
from kreduce.inputs.archives import EVERYTHING, is_archive, is_zip, tar, ways_inside, zip
from kreduce.inputs.archives.marks import MarksInArchive
from kreduce.inputs.archives.stored import Stored
from kreduce.inputs.globs import is_hidden, leads_to
from kreduce.model.quantity import show_size

MAX_MEMBERS = 2_000_000  # that are read of one archive, with those of the archives in it
MAX_DEPTH = 3  # archives, one inside the other
MAX_RATIO, _ANY_RATIO = 2000, 1 << 30  # bytes unpacked: for each one stored, and in any case
_OF_WINDOWS = ("thumbs.db", "desktop.ini")

_Found = tuple[Piece, Callable[[], io.RawIOBase]]


class Members:
    """Has one archive open, at one member. To open an earlier one, it starts over."""

    def __init__(
        self,
        open_file: Callable[[Piece], AbstractContextManager[BinaryIO]],
        opens_inner: bool,
        memory: int,
    ) -> None:
        """With `opens_inner`, an archive among the members is a folder too."""
        self.position = Position()  # in the open archive
        self._open_file = open_file
        self._opens_inner = opens_inner
        self._memory = memory
        self._rest: Iterator[_Found] = iter(())
        self._current: _Found | None = None

    def of(self, archive: Piece) -> Iterator[Piece]:
        self._rest = self._walk(archive)
        for self._current in self._rest:  # noqa: B020
            yield self._current[0]
        self._current = None

    def open(self, piece: Piece) -> io.RawIOBase:
        assert piece.member
        at = self._current and self._current[0].member
        if not (at and at.archive == piece.member.archive and at.number <= piece.member.number):
            self._rest, self._current = self._walk(piece.member.archive), None
        while not (self._current and self._current[0].member == piece.member):
            self._current = None  # also if the next one fails
            self._current = next(self._rest)
        return self._current[1]()

    def _walk(self, archive: Piece) -> Generator[_Found, None, None]:
        with self._open_file(archive) as file:
            self.position.follow(archive.start, archive.end, file, file)
            yield from _Walk(archive, self._opens_inner, self._memory).below(archive, file, 1)


class _Walk:
    def __init__(self, top: Piece, opens_inner: bool, memory: int) -> None:
        self._top = top
        self._opens_inner = opens_inner
        self._memory = memory
        self._ruled_out = set(top.ruled_out)
        self._unpacked = 0
        self._seen: set[int] = set()  # the names' hashes

    def below(self, archive: Piece, file: BinaryIO, depth: int) -> Iterator[_Found]:
        if is_zip(archive.name):
            found = zip.members(archive, file, self._expect)
        else:
            content = content_of(archive, file, self._memory)
            found = tar.members(archive, content, self._expect, content is not file or depth > 1)
        marked = MarksInArchive()
        for stored in found:
            names = _names_in(stored.name)
            marked.notice(name := "/".join([archive.name, *names]))
            is_wanted = _matches(archive.members, names)
            inside = self._patterns_inside(archive.members, names, is_wanted)
            if stored.is_folder or not (is_wanted or inside):
                continue
            marked.read_folders.add(name[: name.rfind("/") + 1])
            if stored.link is not None:
                _check_link(name, stored.link, archive.members)
                continue
            member = Member(self._top, self._count(name))
            if not stored.is_in_piece or name.rpartition("/")[0] in self._ruled_out:
                continue
            piece = Piece(name, stored.size, self._top.version, 0, stored.size, members=inside)
            if inside:
                yield from self._inside(piece, stored, depth + 1)
            else:
                yield piece._replace(member=member), stored.open
        marked.refuse_any(archive.members)

    def _patterns_inside(
        self, patterns: Sequence[str], names: list[str], is_wanted: bool
    ) -> tuple[str, ...]:
        if not (names and is_archive(names[-1])):
            return ()
        ways = (way for pattern in patterns for way in ways_inside(pattern))
        inside = tuple(inner for outer, inner in ways if _matches([outer], names))
        return (EVERYTHING, *inside) if is_wanted and self._opens_inner else inside

    def _inside(self, archive: Piece, stored: Stored, depth: int) -> Iterator[_Found]:
        if depth > MAX_DEPTH:
            problem = f"archives may lie {MAX_DEPTH} deep in one another: unpack the outer one"
            raise too_large(archive.name, problem)
        with ExitStack() as stack:
            file = cast(BinaryIO, io.BufferedReader(stored.open()))
            if is_zip(archive.name):  # which is read from its end
                shutil.copyfileobj(file, file := stack.enter_context(tempfile.TemporaryFile()))
            yield from self.below(archive, file, depth)

    def _count(self, name: str) -> int:
        if hash(name) in self._seen:
            problem = (
                "is in its archive twice, and only one can count: unpack it, and pack it again"
            )
            raise bad_input(name, problem)
        self._seen.add(hash(name))
        if len(self._seen) > MAX_MEMBERS:
            problem = f"an archive may have {MAX_MEMBERS:,} members: pack them into several"
            raise too_large(self._top.name, problem)
        return len(self._seen)

    def _expect(self, size: int) -> None:
        self._unpacked += size
        if self._unpacked > max(_ANY_RATIO, MAX_RATIO * self._top.size):
            raise too_large(
                self._top.name,
                f"past {show_size(_ANY_RATIO)}, an archive may unpack to {MAX_RATIO:,} times its"
                " size: if this one is sound, unpack it first",
            )


def _names_in(path: str) -> list[str]:
    """`tar -c .` puts ./ before each name, and `tar -P` keeps a / or ../ there."""
    return [name for name in posixpath.normpath(path).split("/") if name not in ("", ".", "..")]


def _matches(patterns: Sequence[str], names: list[str]) -> bool:
    """As in a folder, a hidden name must be spelled. That leaves macOS's `__MACOSX` out."""
    hidden = [name for at, name in enumerate(names, 1) if is_hidden(name, at < len(names))]
    hidden += [name for name in names[-1:] if name.lower() in _OF_WINDOWS]
    return any(
        leads_to(parts := pattern.split("/"), names) and all(name in parts for name in hidden)
        for pattern in patterns
    )


def _check_link(name: str, target: str, patterns: Sequence[str]) -> None:
    """A symbolic link to what is read anyway adds nothing. An archive holds no other's content."""
    is_inside = not posixpath.normpath(target).startswith(("/", ".."))
    if not (is_inside and _matches(patterns, _names_in(target))):
        problem = "is a link: unpack the archive, or pack it with tar -h --hard-dereference"
        raise bad_input(name, problem)
