"""Removes the files of runs that were killed before they could.

A run holds a lock on a note that says where its files lie. The system drops the lock however the
process ends, so a note that can be locked is a dead run's.
"""

import fcntl
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import msgspec

from kreduce.model.settings import JobSettings, is_remote

_PREFIX = ".kreduce-run-"


class _Note(msgspec.Struct):
    host: str  # a lock on a shared disk may not be seen from another machine
    uid: str
    folder: str  # the temporary one
    scratch: str
    output: str
    keep: bool


@contextmanager
def noted(settings: JobSettings, folder: str) -> Iterator[None]:
    """Cleans up after dead runs, and then keeps this run's note for as long as it lives."""
    output = settings.resolve(settings.spec.output.path).rstrip("/")
    keep = settings.spec.storage.keep
    own = _Note(os.uname().nodename, settings.uid, folder, settings.scratch, output, keep)
    temporary = tempfile.gettempdir()
    # Workers that outlive the command remove its folder, so a note of files elsewhere lies outside.
    is_all_inside = all(path.startswith(f"{folder}/") for path in (own.scratch, output))
    places = [folder if is_all_inside else temporary]
    patterns = [glob.escape(temporary), f"{glob.escape(temporary)}/kreduce-*"]
    # The temporary folder may not outlast a restart of the machine, and a scratch folder does.
    if not is_remote(root := settings.scratch_root) and root not in (folder, output, temporary):
        places.append(root)
        patterns.append(glob.escape(root))
    for path in [path for pattern in patterns for path in glob.glob(f"{pattern}/{_PREFIX}*")]:
        with suppress(OSError, msgspec.DecodeError):  # it lives, or a later run will try
            _clean_if_dead(path, own)
    with ExitStack() as stack:
        for place in places:
            with suppress(OSError):  # the plan says what is wrong with a scratch folder
                os.makedirs(place, exist_ok=True)
                stack.enter_context(_held(f"{place}/{_PREFIX}{own.uid}", own))
        yield


@contextmanager
def _held(path: str, note: _Note) -> Iterator[None]:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX)  # first, since an empty note is left alone
            file.write(msgspec.json.encode(note))
            file.flush()
            yield
        finally:
            with suppress(OSError):
                os.unlink(path)


def _clean_if_dead(path: str, own: _Note) -> None:
    with open(path, "r+b", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW)) as file:
        if os.fstat(file.fileno()).st_uid != os.getuid():  # others must not name what we remove
            return
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        dead = msgspec.json.decode(file.read(), type=_Note)
        if dead.host != own.host:
            return
        from kreduce.output.staging import clean_killed

        # This run may have no credentials for a bucket that it does not use itself.
        if _buckets(dead) <= _buckets(own):
            clean_killed(dead.uid, dead.scratch, dead.output, dead.keep)
            for note in (path, f"{os.path.dirname(dead.scratch)}/{_PREFIX}{dead.uid}"):
                with suppress(FileNotFoundError):
                    os.unlink(note)
        shutil.rmtree(dead.folder, ignore_errors=True)


def _buckets(note: _Note) -> set[tuple[str, ...]]:
    return {tuple(path.split("/")[:3]) for path in (note.scratch, note.output) if is_remote(path)}
