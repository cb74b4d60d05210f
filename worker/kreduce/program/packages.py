"""Installed packages: which files are theirs, and whether the job began with these."""

import os
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from kreduce.model.reasons import Reason, TaskError
from kreduce.observer import unobserved

_INSTALLED = ("/site-packages/", "/dist-packages/", "/kreduce-requirements/")
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


class Packages(Struct):
    versions: dict[str, str]  # of all that were installed
    used: list[str]  # the top-level modules that the job imports
    imported: list[str] = []  # those of them that its own code names


def package_name(spelling: str) -> str:
    return re.sub(r"[_.]+", "-", spelling).lower()


def installed_versions(folders: Collection[str] | None = None) -> dict[str, str]:
    """Each package's version, from its folder's name: importlib.metadata would slow start-up."""
    versions: dict[str, str] = {}
    for folder in sys.path if folders is None else folders:
        with suppress(OSError):
            for name in os.listdir(folder or "."):
                if found := re.fullmatch(r"([^-]+)-(.+)\.(dist-info|egg-info|egg)", name):
                    versions.setdefault(package_name(found[1]), found[2])
    return versions


def is_standard(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY) and not any(part in path for part in _INSTALLED)


def is_installed(path: str) -> bool:
    """Whether a path is Python's or a package's, and so not the job's own."""
    if any(part in path for part in _INSTALLED) or path.startswith(_STANDARD_LIBRARY):
        return True
    # As after `pip install --target`, where packages may lie beside the job's own files.
    places = _places(path, sys.path)
    return any(name.partition("/")[0] in _recorded(folder).tops for folder, name in places)


def is_recorded(path: str, folders: list[str]) -> bool:
    """Whether the RECORD of a package in one of the folders lists this very file."""
    return any(name in _recorded(folder).files for folder, name in _places(path, folders))


def records_in(folder: str) -> dict[str, bytes]:
    """The RECORD of each package in a folder, which lists its files with their hashes."""
    records = {}
    with suppress(OSError):
        for name in filter(re.compile(r".*\.dist-info").fullmatch, os.listdir(folder or ".")):
            with suppress(OSError), open(os.path.join(folder, name, "RECORD"), "rb") as file:
                records[package_name(name.partition("-")[0])] = file.read()
    return records


class _Recorded(NamedTuple):
    files: set[str]
    tops: set[str]  # the first part of each of their paths


@cache
@unobserved()
def _recorded(folder: str) -> _Recorded:
    text = os.fsdecode(b"\n".join(records_in(folder).values()))
    files = {line.partition(",")[0] for line in text.splitlines()}
    return _Recorded(files, {file.partition("/")[0] for file in files} - {"", "__pycache__"})


def _places(path: str, folders: list[str]) -> Iterator[tuple[str, str]]:
    """Each of the folders that holds a path, with the path's name there."""
    for folder in folders:
        if folder and path.startswith(start := f"{folder.rstrip('/')}/"):
            yield folder, path.removeprefix(start)


class PackageCheck:
    """A package may differ, as on a worker's other machine, so long as the job does not use it."""

    def __init__(self, began_with: Packages, preloaded: set[str]) -> None:
        self._versions = began_with.versions
        # What kreduce itself has loaded may change with a chart upgrade.
        ours = (sys.modules.keys() - preloaded) | {"pyarrow", "obstore"}
        self._ours = ours - set(began_with.used)
        self._modules_seen = 0

    @unobserved()
    def __call__(self) -> None:
        """Looks again whenever more was imported, since that may have come from a new version."""
        if len(sys.modules) == self._modules_seen:
            return
        for name, version in installed_versions().items():
            old = self._versions.get(name, version)
            changed = old != version and name != "kreduce"
            if changed and (_modules_of(name) - self._ours) & sys.modules.keys():
                raise TaskError(
                    Reason.CODE_CHANGED,
                    f"a package changed while the job ran, from {name} {old} to {version}:"
                    " run the job again, and give every worker the same packages",
                )
        self._modules_seen = len(sys.modules)


def _modules_of(package: str) -> set[str]:
    from importlib.metadata import files

    return {file.parts[0].partition(".")[0] for file in files(package) or ()}
