"""A fact is one thing that job code has read, such as a file's content, with a digest of it."""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum, auto
from importlib.machinery import all_suffixes

from msgspec import Struct

from kreduce.cache.notes import digest

MISSING, FOLDER = b"missing", b"folder"
SHIPPED = "{files}"  # stands for the folder of shipped files, which each process has elsewhere
_WORTH_A_HINT = 64 << 10
# A mounted ConfigMap or Secret links `..data` to a folder that is named by the time.
_VOLUME_VERSION = re.compile(r"(?<![^/])\.\.\d{4}(_\d\d){5}\.\d+")
# kreduce's own, and those that ordinary libraries ask for and that differ from run to run.
_IGNORED_VARIABLES = re.compile(
    r"_|(OLD)?PWD|SHLVL|TMPDIR|HOSTNAME|LD_PRELOAD|PYTEST_CURRENT_TEST|(KREDUCE|KUBERNETES)_.*"
    r"|(BUCKET_.*_)?AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN)"
    r"|(CUDA|NVIDIA)_VISIBLE_DEVICES"
)
# These differ from one terminal, pod or login to the next. They count only if read by name.
_SESSION_VARIABLES = re.compile(
    r"WINDOWID|DISPLAY|STY|GPG_TTY|PS1|(COLOR)?TERM|TERM_(PROGRAM(_VERSION)?|SESSION_ID)"
    r"|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|SESSION_MANAGER|XAUTHORITY|TMUX(_PANE)?"
    r"|(ITERM|KITTY|ALACRITTY|WEZTERM|KONSOLE|GNOME_TERMINAL|WSL|VSCODE|DBUS|JPY)_.*"
    r"|SSH_(AUTH_SOCK|AGENT_PID|CLIENT|CONNECTION|TTY)|WT_(SESSION|PROFILE_ID)"
    r"|XDG_(SESSION.*|VTNR|RUNTIME_DIR)|STARSHIP_SESSION_KEY"
    r"|(MY_|K8S_)?((POD|NODE)_(NAME|IP|UID)|HOST_IP)"
)


class Kind(IntEnum):
    CONTENT = auto()
    TYPE = auto()  # whether a path is missing, a folder or a file
    SIZE_AND_TIME = auto()  # of a file that was looked at, and not opened
    LINKS = auto()  # where a path leads
    LISTING = auto()
    MODULES = auto()  # the names in a folder that Python could import
    MODULE = auto()  # those of them that have one name. The fact's name is FOLDER/MODULE
    VARIABLE = auto()
    VARIABLE_NAMES = auto()
    SETTING = auto()  # something of the job's that does not count for every task


class Fact(Struct, frozen=True, array_like=True):
    kind: Kind
    name: bytes  # a path need not be UTF-8
    states: tuple[bytes, ...]  # it holds while the present state is one of these
    hint: bytes = b""  # a large file with this identity need not be read to know its content


def variable_counts(name: str, by_name: bool) -> bool:
    """Whether a variable counts: if read `by_name`, or else with all, as a child gets them."""
    is_ignored = _IGNORED_VARIABLES.fullmatch(name)
    return not is_ignored and (by_name or not _SESSION_VARIABLES.fullmatch(name))


def identity(status: os.stat_result) -> bytes:
    """Differs after any write to a file, also one that keeps its size and mtime."""
    return digest(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def open_status(path: str) -> os.stat_result | None:
    """A file's status by way of opening it, since NFS answers a plain stat from its cache."""
    try:
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK):
            with open(path, "rb", buffering=0) as file:
                return os.fstat(file.fileno())
    except OSError:
        return None
    return status


def type_state(mode: int) -> bytes:
    return FOLDER if stat.S_ISDIR(mode) else digest(stat.S_IFMT(mode)) if mode else MISSING


class PresentState:
    """The present state of all that facts are about, as one task process sees it."""

    def __init__(self, variables: Mapping[str, str], advance: Callable[[], None]) -> None:
        """`variables` are those that the process began with."""
        self.variables = dict(variables)
        self.steady_variables = sorted(n for n in variables if variable_counts(n, by_name=False))
        self.settings: Mapping[str, bytes] = {}  # by a name that fits before the word "changed"
        self.homes: Mapping[str, str] = {}  # the working folder and the job's, by their stand-ins
        self.shipped_folder: Callable[[], str | None] = lambda: None
        self.advance = advance
        self._contents: dict[bytes, bytes] = {}  # by identity

    def fact(self, kind: Kind, name: str, *other_states: bytes) -> Fact:
        """The fact about a path or a name, as things are now."""
        status = open_status(name) if kind is Kind.CONTENT else None
        hint = identity(status) if status and status.st_size >= _WORTH_A_HINT else b""
        return Fact(kind, self.portable(name), (self._state(kind, name), *other_states), hint)

    def module_names(self, path: str) -> list[str]:
        """The facts' names for FOLDER/MODULE. Imports look in the homes, which may change."""
        folder, module = os.path.split(path)
        return [f"{key}/{module}" for key, home in self.homes.items() if home == folder] or [path]

    def holds(self, fact: Fact) -> bool:
        self.advance()
        name = os.fsdecode(fact.name)
        if name.startswith(SHIPPED):
            name = (self.shipped_folder() or SHIPPED) + name.removeprefix(SHIPPED)
        if fact.hint and (status := open_status(name)) and identity(status) == fact.hint:
            return True
        return self._state(fact.kind, name) in fact.states

    def portable(self, name: str) -> bytes:
        """A path in a form that is the same in every process."""
        if "/files-" in name and (folder := self.shipped_folder()):
            name = re.sub(f"^{re.escape(folder)}(?=/|$)", SHIPPED, name)
        return os.fsencode(_VOLUME_VERSION.sub("..data", name))

    def _state(self, kind: Kind, name: str) -> bytes:
        match kind:
            case Kind.VARIABLE:
                return digest(self.variables.get(name))
            case Kind.VARIABLE_NAMES:
                return digest(*self.steady_variables)
            case Kind.SETTING:
                return self.settings[name]
            case Kind.LINKS:
                link = os.readlink(name) if os.path.islink(name) else ""
                return digest(self.portable(link), self.portable(os.path.realpath(name)))
            case Kind.MODULE:
                folder, module = os.path.split(name)
                return digest(*_modules(self.homes.get(folder, folder), module))
        if not (status := open_status(name)):
            return MISSING
        if stat.S_ISDIR(status.st_mode) and kind in (Kind.LISTING, Kind.MODULES):
            return self._listing(name, kind)
        if stat.S_ISREG(status.st_mode) and kind is Kind.SIZE_AND_TIME:
            return digest(status.st_size, status.st_mtime_ns)
        if stat.S_ISREG(status.st_mode) and kind is Kind.CONTENT:
            return self._content(name, identity(status))
        return type_state(status.st_mode)

    def _listing(self, folder: str, kind: Kind) -> bytes:
        try:
            entries = {entry.name: entry.is_dir() for entry in os.scandir(folder)}
        except PermissionError:
            return FOLDER
        entries.pop("__pycache__", None)
        if kind is Kind.LISTING:
            return digest(*sorted((self.portable(name), each) for name, each in entries.items()))
        names = sorted({name.partition(".")[0] for name in entries})
        found = (module for name in names for module in _modules(folder, name))
        return digest(*(module for module in found if not module.endswith("/")))

    def _content(self, path: str, identity: bytes) -> bytes:
        if identity not in self._contents:
            if not os.access(path, os.R_OK):
                return b"unreadable"
            content = hashlib.sha256()
            with open(path, "rb") as file:
                while data := file.read(1 << 20):
                    content.update(data)
                    self.advance()
            self._contents[identity] = content.digest()[:16]
        return self._contents[identity]


def _modules(folder: str, name: str) -> Iterable[str]:
    """What a folder has that `import NAME` could load."""
    endings = [*all_suffixes(), "/", "/__init__.py"]
    return [name + end for end in endings if os.path.exists(f"{folder}/{name}{end}")]


def describe(fact: Fact, root: str) -> str:
    """A name for people, which fits before the word "changed"."""
    name = os.fsdecode(fact.name).removeprefix(f"{SHIPPED}/")
    name = f".{name.removeprefix(root)}" if f"{name}/".startswith(f"{root}/") else name
    words = {
        Kind.VARIABLE: f"the variable {name}",
        Kind.VARIABLE_NAMES: "the set of variables",
        Kind.LISTING: f"the folder {name}",
        Kind.MODULES: f"the modules in {name}",
        Kind.MODULE: f"the module {os.path.basename(name)}",
    }
    return words.get(fact.kind, name)
