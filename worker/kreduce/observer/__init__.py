"""Tells which files and variables a task process and its children have used.

The supervisor preloads `preload.c` into the process, and that library writes a log. This module
starts it and reads the log. What counts, and what follows from it, is the cache's business.
"""

import mmap
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import ContextDecorator
from enum import IntEnum
from functools import partial
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any, NamedTuple

LIBRARY = f"{os.path.dirname(__file__)}/preload{EXTENSION_SUFFIXES[0]}"
_HEAD_SIZE = 16 + 8 * (1 << 16)
_EVENT = struct.Struct("=2I4Q")

_library: Any = None  # while this process is observed


class Access(IntEnum):
    READ = ord("r")
    STAT = ord("s")
    LIST = ord("l")
    IMPORT_LIST = ord("i")  # a listing by Python's import system
    RESOLVE = ord("p")  # the links in a path were followed, to use the real path
    WRITE = ord("w")  # makes a file or folder that is missing, and otherwise adds to it
    CREATE = ord("c")  # makes a file, or replaces all that it holds
    SYMLINK = ord("k")  # was made. The name is its path and its target, around the character 1
    VARIABLE = ord("v")
    PROGRAM = ord("x")  # a child process runs it
    UNSEEN = ord("u")  # the name says what cannot be observed
    # Only Python code logs these.
    VARIABLE_NAMES = ord("n")
    COPIED_VARIABLE = ord("b")  # read along with all others, as by os.environ.copy()
    MODULE = ord("m")  # was sought in a folder. The name is FOLDER/MODULE
    LATE_MODULE = ord("o")  # one of the job's own, which the plan had not found


class Event(NamedTuple):
    access: Access
    name: str  # an absolute path, as the program spelled it, or a variable
    mode: int = 0  # like the rest, of the file just before it was used. 0 if it was missing
    size: int = 0
    mtime: int = 0
    inode: int = 0


class _Pause(ContextDecorator):
    def __init__(self, pauses: bool) -> None:
        self._pauses = self._before = pauses

    def _recreate_cm(self) -> "_Pause":
        return _Pause(self._pauses)

    def __enter__(self) -> None:
        if _library:
            self._before = _library.kreduce_pause(self._pauses)

    def __exit__(self, *_: object) -> None:
        if _library:
            _library.kreduce_pause(self._before)


def unobserved() -> _Pause:
    """A block or decorator for kreduce's own work. It holds for this thread and its children."""
    return _Pause(True)


def observed() -> _Pause:
    """A block for job code that runs inside `unobserved`."""
    return _Pause(False)


def note(access: Access, name: str = "") -> None:
    """Logs what the library cannot see by itself."""
    if _library:
        _library.kreduce_note(access, os.fsencode(name))


def preloading(descriptor: int, process: int | str = "self") -> str:
    """LD_PRELOAD for a process. It names LIBRARY by a descriptor, since it can hold no space."""
    others = [each for each in os.getenv("LD_PRELOAD", "").split(":") if each[:6] != "/proc/"]
    return ":".join([*filter(None, others), f"/proc/{process}/fd/{descriptor}"])


def start(log: str) -> Callable[[], Iterator[Event]]:
    """Begins to observe this process. Returns a function that gives the events since its last call.

    In a process that lacks the library, that function says so each time.
    """
    import ctypes

    global _library
    library = ctypes.PyDLL(None)
    if not hasattr(library, "kreduce_observe"):
        return lambda: iter([Event(Access.UNSEEN, "job code on this platform")])
    descriptor = int(os.environ["LD_PRELOAD"].rpartition("/")[2])
    os.set_inheritable(descriptor, False)
    os.environ.update(LD_PRELOAD=preloading(descriptor, os.getpid()), KREDUCE_OBSERVER=log)
    reader = _Log(log)
    if not library.kreduce_observe():
        raise OSError(f"the observer cannot map its log, {log}")
    _library = library
    # Python answers from a copy of the variables, without asking the C library.
    variables = _WatchedVariables(vars(os.environ)["_data"])
    vars(os.environ)["_data"] = vars(os.environb)["_data"] = variables
    # A pool kills its workers, which then never list their libraries.
    vars(ctypes)["_dlopen"] = partial(_load_library, vars(ctypes)["_dlopen"])
    return reader.take


def _load_library(dlopen: Callable[..., int], *arguments: object) -> int:
    handle = dlopen(*arguments)
    _library.kreduce_note_libraries()
    return handle


class _Log:
    def __init__(self, path: str) -> None:
        self._file = open(path, "w+b", buffering=0)  # noqa: SIM115
        self._file.truncate(_HEAD_SIZE)
        self._head = memoryview(mmap.mmap(self._file.fileno(), _HEAD_SIZE)).cast("q")
        self._file.seek(_HEAD_SIZE)

    def take(self) -> Iterator[Event]:
        with observed():
            _library.kreduce_note_libraries()
        self._head[1] += 1
        data, at = self._file.readall(), 0
        while at + _EVENT.size <= len(data):
            access, length, *state = _EVENT.unpack_from(data, at)
            if at + _EVENT.size + length > len(data):
                break
            at += _EVENT.size + length
            yield Event(Access(access), os.fsdecode(data[at - length : at]), *state)
        self._file.seek(at - len(data), os.SEEK_CUR)  # another thread may be amid an event
        if self._head[0] > 0:
            yield Event(Access.UNSEEN, "a program that is linked statically or changes its user")


class _WatchedVariables(dict[bytes, bytes]):
    def __init__(self, variables: dict[bytes, bytes]) -> None:
        super().__init__(variables)
        self._listed: list[bytes] = []  # a copy reads these next, from the last to the first

    def __getitem__(self, name: bytes) -> bytes:
        listed = self._listed
        is_copied = listed[-1:] == [name]
        self._listed = listed[:-1] if is_copied else []
        _library.kreduce_note(Access.COPIED_VARIABLE if is_copied else Access.VARIABLE, name)
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[bytes]:
        note(Access.VARIABLE_NAMES)
        self._listed = list(reversed(self))
        return super().__iter__()
