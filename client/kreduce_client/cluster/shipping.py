"""A job's files on their way to the cluster: in a ConfigMap, or in the job's storage.

All who may view a namespace read its ConfigMaps. So only source and files that the user named go
into one, and never the data that comes along with an imported package.
"""

import base64
import os
import re
from collections.abc import Mapping
from pathlib import Path

from kreduce.plan.shipped_files import PACKED_SUFFIX, files_below, write_archive
from kreduce.transfer.messages import Done, File, Lacking, Listing, Store
from kreduce.transfer.sending import send_file
from kreduce_client.cluster.helper import JobStorage
from kreduce_client.errors import UsageError, say
from kreduce_client.imports import OwnCode
from kreduce_client.request import JobRequest
from kreduce_client.transfers import amount, copy_bar
from kreduce_operator.k8s.names import Manifest

MAX_BYTES = 1 << 20  # Kubernetes' limit for a ConfigMap
MAX_STORED_BYTES = 8 << 30  # a worker holds it twice on its node's disk, while it unpacks
MAX_FILES = 100_000
_MOST_LISTED = 50
_KEY = r"(?!\.\.|\.$)[-._a-zA-Z0-9]{1,253}"


def imported_files(request: JobRequest, has_image: bool, check_syntax: bool) -> dict[str, str]:
    """The paths of the user's own modules and packages that the job imports, by name."""
    fields, script = request.fields, request.script
    # A manifest names its files itself.
    has_own = not (fields.get("filesFrom") or request.metadata)
    home = request.import_root or os.path.dirname(script or "")
    roots = [root for root in (home, os.getcwd()) if root and has_own]
    code = OwnCode(roots, check_syntax)
    if "code" in fields:
        code.follow_source(fields["code"], os.path.relpath(script) if script else "spec.code")
    elif "app" in fields:
        code.follow_app(fields["app"])
    for name, given in request.files.items():
        if isinstance(given, str) and name.endswith(".py") and "streaming" not in fields:
            code.follow_source(Path(given).read_bytes(), given)
    if code.imports_mrjob:
        from kreduce_client.mrjob_needs import check_conf

        check_conf(fields.get("args", []))
    imported = {name: path for name, path in code.found.items() if name not in request.files}
    if has_image and not request.import_root:  # a copy would hide the one that is built there
        for name in [name for name, path in imported.items() if os.path.isdir(path)]:
            path = os.path.relpath(imported.pop(name))
            say(f"the job imports {path}/: if its image lacks that, add --file {path}")
    return imported


def _belongs_to_package(name: str) -> bool:
    """A folder that nobody named must not take a `.env` with secrets along."""
    return not name.startswith(".") and name not in ("venv", "site-packages", "node_modules")


def _is_source(path: str) -> bool:
    """An empty file, such as `py.typed`, counts too."""
    return path.endswith((".py", ".pyi")) or not os.path.getsize(path)


class Shipment:
    """Each large file or folder is an archive of its own, so a change to one resends no other."""

    def __init__(
        self, files: Mapping[str, bytes | str], imported: Mapping[str, str], folder: str
    ) -> None:
        """The archives are made in `folder`."""
        self.small = {name: given for name, given in files.items() if isinstance(given, bytes)}
        self.large: dict[str, tuple[str, str]] = {}  # by its archive's name: its own, and its path
        self.unnamed: dict[str, list[str]] = {}  # the data files of each imported package
        self._folder = folder
        try:
            paths = {name: given for name, given in files.items() if isinstance(given, str)}
            trees = {name: dict(files_below(name, path)) for name, path in paths.items()}
            trees |= {n: dict(files_below(n, p, _belongs_to_package)) for n, p in imported.items()}
            sizes = {name: sum(map(os.path.getsize, tree.values())) for name, tree in trees.items()}
            for name, path in imported.items():
                whole = amount(Listing([], len(trees[name]), sizes[name]))
                shown = os.path.relpath(path) + ("" if name in trees[name] else f"/ ({whole})")
                say(f"shipping {shown} too, since the job imports it")
            _check_size(trees, sizes)
            for name, path in imported.items():
                if data := {n: p for n, p in trees[name].items() if not _is_source(p)}:
                    self._add_data(name, os.path.relpath(path), data)
                    trees[name] = {n: p for n, p in trees[name].items() if n not in data}
                    sizes[name] -= sum(map(os.path.getsize, data.values()))
            for name in sorted(trees, key=sizes.__getitem__):
                self._add(name, trees[name], sizes[name])
        except OSError as error:
            raise UsageError(f"cannot ship {error.filename}: {error.strerror}") from error
        except UnicodeEncodeError as error:
            raise UsageError(f"cannot ship {error.object!r}: give it a name in UTF-8") from error

    def _add(self, name: str, tree: dict[str, str], size: int) -> None:
        room = MAX_BYTES - sum(len(key) + len(content) for key, content in self.small.items())
        if name in tree and re.fullmatch(_KEY, name) and len(name) + size <= room:
            self.small[name] = Path(tree[name]).read_bytes()
            return
        digest, path = self._pack(tree)
        if len(key := digest + PACKED_SUFFIX) + os.path.getsize(path) <= room:
            self.small[key] = Path(path).read_bytes()
        else:
            self.large[f"{digest}.zip"] = name, path

    def _add_data(self, name: str, package: str, data: dict[str, str]) -> None:
        self.unnamed[package] = sorted(data)
        digest, path = self._pack(data)
        self.large[f"{digest}.zip"] = f"the data of {name}", path

    def _pack(self, tree: dict[str, str]) -> tuple[str, str]:
        """Returns the archive's digest and path."""
        with open(path := f"{self._folder}/{len(self.large)}", "w+b") as archive:
            return write_archive(tree, archive), path

    def config_map(self, metadata: Manifest) -> Manifest:
        made: Manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
        made["immutable"] = True
        for name, content in sorted(self.small.items()):
            try:
                text = content.decode()
            except UnicodeDecodeError:
                text = "\0"
            # As JSON, a control character takes six bytes, and the request has a limit too.
            if re.search(r"[\x00-\x08\x0b\x0e-\x1f]", text):
                made.setdefault("binaryData", {})[name] = base64.b64encode(content).decode()
            else:
                made.setdefault("data", {})[name] = text
        return made

    def store(self, storage: JobStorage, tables: Mapping[str, str]) -> list[str]:
        """Sends the large archives that the job's storage lacks. Returns where all now lie.

        The files of `tables`, which are by their places there, go along.
        """
        for package, files in self.unnamed.items():
            say(f"the data of {package}/ goes to the job's storage: {some_of(files)}")
        own = {f"{storage.scratch}/files/{file}": each for file, each in self.large.items()}
        paths = {target: path for target, (_, path) in own.items()} | dict(tables)
        sizes = {target: os.path.getsize(path) for target, path in paths.items()}
        with storage.open(make=True) as channel:
            channel.send(Store(sizes))
            lacking = channel.expect(Lacking).paths
            for target, (name, _) in own.items():
                say(f"sending {name}" if target in lacking else f"{name} is there already")
            with copy_bar(Listing([], len(lacking), sum(sizes[t] for t in lacking))) as advance:
                for target in lacking:
                    send_file(channel, paths[target], File(0, b"", sizes[target]), advance)
            channel.expect(Done)
        return sorted(own)


def some_of(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more


def _check_size(trees: dict[str, dict[str, str]], sizes: dict[str, int]) -> None:
    if sum(sizes.values()) > MAX_STORED_BYTES or sum(map(len, trees.values())) > MAX_FILES:
        raise UsageError(
            f"the job's files, of which {max(sizes, key=sizes.__getitem__)} is the largest, exceed"
            f" 8 GiB or {MAX_FILES:,} files: copy them with `kreduce cp`, and open them under /data"
        )
