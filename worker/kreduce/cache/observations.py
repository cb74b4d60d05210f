"""Turns the observer's events into facts: all that a task process has read, and that counts.

The facts add up from task to task, since job code may keep what it has read in memory.
"""

import hashlib
import importlib.util
import mmap
import os
import re
import stat
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from kreduce.cache.facts import (
    FOLDER,
    MISSING,
    SHIPPED,
    Fact,
    Kind,
    PresentState,
    open_status,
    type_state,
    variable_counts,
)
from kreduce.cache.ignored_reads import IgnoredReads
from kreduce.cache.notes import digest
from kreduce.observer import Access, Event

ALL_SOURCE, OUTPUT_PATH = "the job's source", "the output's path"
HOMES = "the working folder or the job's"
_SYSTEM = ("/usr/lib", "/usr/share", "/usr/bin", "/lib", "/lib64", "/bin", "/etc", SHIPPED)

# A Hadoop job is told these in variables. Its scripts get all variables at once, so only their
# text shows which they want.
_TASK_NUMBER = re.compile(rb"(task|tip)[._](partition|id|attempt)")
_OUTPUT_FOLDER = re.compile(rb"outputdir|output[._]dir")
_LONGEST_SCRIPT = 1 << 20
_MOST_LINKS = 40  # as in Linux
_EMPTY = hashlib.sha256().digest()[:16]
_KINDS = {
    Access.READ: Kind.CONTENT,
    Access.PROGRAM: Kind.CONTENT,
    Access.STAT: Kind.SIZE_AND_TIME,
    Access.LIST: Kind.LISTING,
    Access.IMPORT_LIST: Kind.MODULES,
    Access.RESOLVE: Kind.LINKS,
    Access.MODULE: Kind.MODULE,
}


class Observations:
    def __init__(
        self,
        present: PresentState,
        ignored: IgnoredReads,
        sources: Collection[str],
        is_hadoop: bool,
    ) -> None:
        """`sources` are the paths of the job's code, which is compared by other means."""
        self.problem = ""  # why the process's results cannot be reused, from now on
        self.knows_task_number = False
        self._present = present
        self._ignored = ignored
        self._sources = sources
        self._is_hadoop = is_hadoop
        self._known: set[tuple[Kind, bytes]] = set()
        self._new: dict[tuple[Kind, bytes], Fact] = {}
        self._first_use: dict[str, Event] = {}  # of each file that was read, and folder listed
        self._by_inode: dict[int, Event] = {}
        self._programs: set[str] = set()
        self._missing: set[str] = set()  # paths that were sought before they existed
        self._written: set[str] = set()
        self._grown: set[str] = set()  # made in a way that would have added to an older file
        self._created: set[str] = set()  # made in a way that owes nothing to an older file
        self._own_reads: set[str] = set()  # created files that it has read back
        self._links: dict[str, str] = {}  # the targets of those that it made
        self._fixed_places = tuple(
            place
            for place in (f"{each}/" for each in (*_SYSTEM, sys.prefix, sys.base_prefix))
            if not any(f"{home}/".startswith(place) for home in present.homes.values())
        )
        self._temporary = f"{tempfile.gettempdir()}/"

    def add(self, events: Iterable[Event], exempt: Collection[str]) -> list[Fact]:
        """Returns the facts that are new. Nothing about the paths in `exempt` counts."""
        uses: dict[tuple[Kind, str], Event] = {}
        for event in events:
            if not event.name.startswith("/"):
                self._note_other(event)
            elif event.access is Access.SYMLINK:
                link, _, target = event.name.partition("\1")
                self._links[os.path.normpath(link)] = os.path.join(os.path.dirname(link), target)
            elif (used := self._counting(self._through_links(event))) and used.name not in exempt:
                self._follow(used, uses)
        for (kind, path), event in uses.items():
            if not (kind is Kind.SIZE_AND_TIME and (Kind.CONTENT, path) in uses):
                self._note_use(kind, event)
        self._note_set_up()
        self._check_open_files()
        new, self._new = self._new, {}
        self._known |= new.keys()
        return [new[key] for key in sorted(new)]

    def note_text(self, text: bytes) -> None:
        """Takes a command, a script or a variable's name."""
        if self._is_hadoop:
            self.knows_task_number |= bool(_TASK_NUMBER.search(text))
            if _OUTPUT_FOLDER.search(text):
                self._note(Kind.SETTING, OUTPUT_PATH)

    def _note_other(self, event: Event) -> None:
        if event.access is Access.UNSEEN:
            self.problem = self.problem or f"the cache cannot see what {event.name} reads"
        elif event.access is Access.LATE_MODULE:  # it may call any function of the job
            self._note(Kind.SETTING, ALL_SOURCE)
        elif event.access is Access.VARIABLE_NAMES:
            self._note(Kind.VARIABLE_NAMES, "")
        elif variable_counts(event.name, by_name=event.access is Access.VARIABLE):
            self._note(Kind.VARIABLE, event.name)
            self.note_text(os.fsencode(event.name))

    def _through_links(self, event: Event) -> Event:
        """A link in a folder of the process's own may lead to a file that is not."""
        for _ in range(_MOST_LINKS if self._links else 0):
            path = os.path.normpath(event.name)
            if not (link := next(filter(self._links.__contains__, _and_parents(path)), None)):
                break
            event = event._replace(name=self._links[link] + path.removeprefix(link))
        return event

    def _counting(self, event: Event) -> Event | None:
        """The event with a plain path, unless it is one that does not count."""
        if event.access is Access.PROGRAM:
            self._note_program(event.name)
        # A mere reader of SQLite makes a file of locks, and a log that it leaves empty.
        if event.name.endswith("-shm") and os.path.exists(event.name.removesuffix("-shm")):
            return None
        if event.name.endswith("-wal"):
            self._note(Kind.CONTENT, event.name, *(() if event.size else (MISSING, _EMPTY)))
            return None
        path = event.name if "/.." in event.name else os.path.normpath(event.name)
        if "/__pycache__" in path:  # Python reads a module's compiled copy in its place
            if event.access is not Access.READ or not event.mode:
                return None
            with suppress(ValueError, OSError):
                status = os.stat(source := importlib.util.source_from_cache(path))
                return self._counting(Event(Access.READ, source, *_stamp(status)))
            return None
        if self._ignored.includes(event._replace(name=os.path.normpath(path))):
            return None
        return event._replace(name=path)

    def _note_program(self, path: str) -> None:
        if path in self._programs:
            return
        self._programs.add(path)
        self._note(Kind.VARIABLE_NAMES, "")
        for name in self._present.steady_variables:
            self._note(Kind.VARIABLE, name)
        with (
            suppress(OSError, ValueError),
            open(path, "rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as program,
        ):
            if program.find(b"\xff Go buildinf:") >= 0:  # Go makes its own system calls
                self._note_other(Event(Access.UNSEEN, f"the Go program {path}"))

    def _follow(self, event: Event, uses: dict[tuple[Kind, str], Event]) -> None:
        """Keeps track of what the process made itself, and puts other events into `uses`."""
        path = event.name
        if event.access in (Access.WRITE, Access.CREATE):
            self._written.add(path)
            is_temporary = not event.mode and path.startswith(self._temporary)
            is_temporary &= "/" not in path.removeprefix(self._temporary)
            if (event.access is Access.CREATE or is_temporary) and path not in self._missing:
                self._created.add(path)
            elif event.access is Access.WRITE and not event.mode:
                self._grown.add(path)
        elif self._created.isdisjoint(_and_parents(path)):
            kind = _KINDS[event.access]
            if not event.mode and kind not in (Kind.MODULE, Kind.LINKS):
                self._missing.add(path)
                kind = Kind.TYPE
            elif stat.S_ISDIR(event.mode) and kind is Kind.CONTENT:
                kind = Kind.LINKS  # what is opened through a folder's descriptor has a real path
            uses.setdefault((kind, path), event)
        elif event.access is Access.READ and stat.S_ISREG(event.mode):
            self._own_reads.add(path)

    def _note_use(self, kind: Kind, event: Event) -> None:
        path, name = event.name, self._present.portable(event.name)
        if kind is not Kind.MODULE and not os.fsdecode(name).startswith(self._fixed_places):
            self._note(Kind.SETTING, HOMES)  # from other ones, job code may come to another path
        status = open_status(path)
        if kind is Kind.TYPE:  # it was missing
            is_folder = path in self._written and status and stat.S_ISDIR(status.st_mode)
            states = (MISSING, FOLDER) if is_folder else (MISSING,)
            self._keep(Fact(kind, name, states))
        elif kind is Kind.MODULE:
            for each in self._present.module_names(path):
                self._note(kind, each)
        elif kind in (Kind.LINKS, Kind.MODULES):
            self._note(kind, path)
        elif kind is Kind.SIZE_AND_TIME:
            self._note_look(event, name)
        elif path in self._grown and kind is Kind.CONTENT:
            self._keep(Fact(Kind.TYPE, name, (MISSING,)))
        elif path in self._missing and path not in self._written:
            self.problem = self.problem or f"{path} appeared after job code had sought it"
        elif path in self._missing or path in self._grown:
            # The job has made it, as with a download. It would make it again, or use this very one.
            if status:
                self._new.pop((Kind.TYPE, name), None)
                self._note(kind, path, MISSING)
        else:
            self._note(kind, path)
            if stat.S_ISREG(event.mode) or kind is Kind.LISTING:
                first = self._first_use.setdefault(path, event)
                self._by_inode[event.inode] = first
                self._check_unchanged(first)
                self._note_script(event)

    def _note_set_up(self) -> None:
        """Once job code has made what it missed, a later run may skip making other files too."""
        self._own_reads = set(filter(os.path.exists, self._own_reads))
        if self._own_reads and not self._missing.isdisjoint(self._written):
            for path in self._own_reads:
                self._note(Kind.CONTENT, path, MISSING)
            self._own_reads.clear()

    def _note_look(self, event: Event, name: bytes) -> None:
        path = event.name
        if path in self._missing or path in self._grown or (Kind.CONTENT, name) in self._known:
            return
        if not stat.S_ISREG(event.mode) or path in self._written or path in self._sources:
            self._keep(Fact(Kind.TYPE, name, (type_state(event.mode),)))
        elif name.startswith(SHIPPED.encode()):  # each process's copy has a time of its own
            self._note(Kind.CONTENT, path)
        else:
            self._keep(Fact(Kind.SIZE_AND_TIME, name, (digest(event.size, event.mtime),)))

    def _note_script(self, event: Event) -> None:
        if self._is_hadoop and stat.S_ISREG(event.mode) and event.size <= _LONGEST_SCRIPT:
            with suppress(OSError), open(event.name, "rb") as file:
                if b"\0" not in (text := file.read()):
                    self.note_text(text)

    def _note(self, kind: Kind, name: str, *other_states: bytes) -> None:
        key = kind, self._present.portable(name)
        if key not in self._known and key not in self._new:
            self._new[key] = self._present.fact(kind, name, *other_states)

    def _keep(self, fact: Fact) -> None:
        if (fact.kind, fact.name) not in self._known:
            self._new.setdefault((fact.kind, fact.name), fact)

    def _check_unchanged(self, event: Event) -> None:
        """A digest is taken after the task, so it must be of what the task saw."""
        if not ((status := open_status(event.name)) and _stamp(status)[1:] == event[3:]):
            self.problem = self.problem or f"{event.name} changed after job code had read it"

    def _check_open_files(self) -> None:
        """Job code may go on reading a file that it opened in an earlier task."""
        for descriptor in os.listdir("/proc/self/fd") if self._by_inode else ():
            with suppress(OSError):
                if event := self._by_inode.get(os.fstat(int(descriptor)).st_ino):
                    self._check_unchanged(event)


def _stamp(status: os.stat_result) -> tuple[int, int, int, int]:
    """The fields of an Event that describe a file."""
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ino


def _and_parents(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]
