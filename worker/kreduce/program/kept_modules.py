"""Keeps the source of a job's own modules, so that an edit cannot give it two versions of them.

The plan records each module that the job imports from outside the installed packages. Every task
process then imports those from the record, under their real paths.
"""

import ast
import hashlib
import importlib.util
import linecache
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from msgspec import Struct

from kreduce.model.reasons import Reason, TaskError
from kreduce.observer import Access, note, unobserved
from kreduce.program.packages import is_installed
from kreduce.storage import storage_at

OURS = {"kreduce", "kreduce_job", "kreduce_operator", "kreduce_cli", "kreduce_client"}


class KeptModule(Struct, frozen=True):
    path: bytes  # need not be UTF-8. That of a shipped module is relative to the shipped folder
    source: bytes


class KeptModules(Struct):
    modules: dict[str, KeptModule]
    since: float  # when the job began


class Keeper:
    """An import hook. Without `kept` it records what is imported, until `finish_recording`."""

    def __init__(
        self, kept: KeptModules | None, app: str | None, shipped: str | None, scratch: str
    ) -> None:
        self.kept = kept or KeptModules({}, time.time())
        self._recording = kept is None
        self._app = {app.partition(".")[0], "kreduce_apps"} if app else set()
        self._shipped = f"{shipped}/" if shipped else "\0"
        self._scratch = scratch
        self._loaded: set[str] = set()
        self._unread: list[tuple[str, bytes]] = []  # sources to search for imports, by package

    def install(self) -> None:
        """Takes the place of an earlier one, whose modules are then imported afresh."""
        for old in [finder for finder in sys.meta_path if isinstance(finder, Keeper)]:
            sys.meta_path.remove(old)
            for name in old._loaded:
                sys.modules.pop(name, None)
        sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.kept.modules:
            with unobserved():
                spec = _ask_other_finders(name, path, target)
                if spec and self._is_own(spec):
                    self._loaded.add(name)
                    (self._record if self._recording else self._check_one_version)(spec)
            if name not in self.kept.modules:
                _note_search(name, sys.path if path is None else path, spec)
                return spec
        self._loaded.add(name)
        module = self.kept.modules[name]
        loader = _Loader(name, os.path.join(self._shipped, os.fsdecode(module.path)), module.source)
        with unobserved():
            return importlib.util.spec_from_file_location(name, loader.path, loader=loader)

    def finish_recording(self, code: str | None) -> set[str]:
        """Adds modules that are imported only inside functions. Returns the other top names."""
        self._unread.append(("", (code or "").encode()))
        seen, others = set(self._loaded), set()
        while self._unread:
            for name in set(imported_names(*self._unread.pop())) - seen:
                seen.add(name)
                if (spec := _find(name)) and self._is_own(spec):
                    self._record(spec)
                else:
                    others.add(name.partition(".")[0])
        self._recording = False
        return others

    def _is_own(self, spec: ModuleSpec) -> bool:
        top, path = spec.name.partition(".")[0], spec.origin or ""
        if not isinstance(spec.loader, SourceFileLoader) or top in OURS:
            return False
        return top in self._app or not is_installed(path)

    def _record(self, spec: ModuleSpec) -> None:
        path = str(spec.origin)
        with open(path, "rb") as file:
            source = file.read()
        self._unread.append((spec.parent or "", source))
        portable = os.path.abspath(path).removeprefix(self._shipped)
        self.kept.modules[spec.name] = KeptModule(os.fsencode(portable), source)

    def _check_one_version(self, spec: ModuleSpec) -> None:
        """For an import that the plan could not foresee: all processes must find the same source.

        Each notes its version before it looks for others, so of two that differ, one sees both.
        """
        if (path := os.path.abspath(str(spec.origin))).startswith(self._shipped):
            return  # the plan keeps that whole folder
        with open(path, "rb") as file:
            version = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        storage, modules = storage_at(self._scratch), f"{self._scratch}/modules"
        folder = f"{modules}/{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}"
        with suppress(FileNotFoundError):  # the job's folder is not made yet, or is gone
            for each in (modules, folder):
                storage.make_folder(each)
            storage.write(f"{folder}/{version}", b"")
        if any(name != version and name[0] != "." for name in storage.names(folder)):
            raise TaskError(
                Reason.CODE_CHANGED,
                f"{path} changed while the job ran: run the job again, or name the module in an"
                " import statement at the top of the job, which keeps it. If the job writes the"
                " module itself, write it into a folder from tempfile.mkdtemp()",
            )


def _note_search(name: str, folders: Iterable[str], spec: ModuleSpec | None) -> None:
    """For the cache: a file that appears in one of the folders would change what is imported."""
    if name.partition(".")[0] not in OURS:
        with unobserved():
            folders = [os.path.abspath(each) for each in folders if not is_installed(f"{each}/")]
        for folder in folders:
            note(Access.MODULE, f"{folder}/{name.rpartition('.')[2]}")
        if spec and spec.has_location and not is_installed(str(spec.origin)):
            note(Access.LATE_MODULE)
            note(Access.READ, str(spec.origin))  # the dynamic linker opens a compiled one unseen


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self._source = source

    def get_code(self, fullname: str) -> CodeType:
        lines = importlib.util.decode_source(self._source).splitlines(keepends=True)
        linecache.cache[self.path] = (len(self._source), None, lines, self.path)  # for tracebacks
        return compile(self._source, self.path, "exec", dont_inherit=True)


def imported_names(package: str, source: bytes | str) -> Iterator[str]:
    """Each module that an import statement may name, with its parents."""
    names = []
    with suppress(SyntaxError, ValueError):  # whoever imports it will say so
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    relative = "." * node.level + (node.module or "")
                    module = importlib.util.resolve_name(relative, package)
                    names += [f"{module}.{alias.name}" for alias in node.names]
    for parts in (name.split(".") for name in names):
        yield from (".".join(parts[:end]) for end in range(1, len(parts) + 1))


def _ask_other_finders(
    name: str, path: Sequence[str] | None, target: ModuleType | None
) -> ModuleSpec | None:
    for finder in sys.meta_path:
        # Old libraries add finders with no find_spec, which Python deals with itself.
        can_find = hasattr(finder, "find_spec") and not isinstance(finder, Keeper)
        if can_find and (spec := finder.find_spec(name, path, target)):
            return spec
    return None


def _find(name: str) -> ModuleSpec | None:
    """Unlike importlib's own search, this runs no parent package."""
    parent, _, _ = name.rpartition(".")
    if not parent:
        return _ask_other_finders(name, None, None)
    above = _find(parent)
    if above is None or above.submodule_search_locations is None:
        return None
    folders = list(above.submodule_search_locations)
    try:
        return PathFinder.find_spec(name, folders)
    except KeyError:  # a folder with no __init__.py, in a package that is not imported yet
        spec = ModuleSpec(name, None)
        spec.submodule_search_locations = [f"{each}/{name.rpartition('.')[2]}" for each in folders]
        return spec
