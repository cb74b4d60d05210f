"""Which files a job's commit put in place, so that readers tell its output from a later one."""

import posixpath
from collections.abc import Mapping

import msgspec

from kreduce.output.folder import SUCCESS, is_part
from kreduce.storage import Entry, entry_of, storage_at

RECEIPT = "output.json"
VERSION = 1


class Receipt(msgspec.Struct):
    version: int
    files: dict[str, tuple[int, str]]  # size and version, by the path below the output folder
    # If other jobs' files may lie beside these: for each output, the path of a file that stands
    # for the `_SUCCESS` of this job's parts alone. What is stored follows the receipt's own path.
    markers: dict[str, str] = {}

    def covers(self, files: dict[str, Entry], output: str = "") -> bool:
        """Whether these are the job's files and no others: of all outputs, or of a named one."""
        own = self._own(output)
        return own == {p: (e.size, e.version) for p, e in files.items() if e.name != SUCCESS}

    def own_among(self, files: dict[str, Entry], output: str = "") -> dict[str, Entry] | None:
        """With `markers`: the job's parts as an output of their own, unless one is gone."""
        found = {}
        for path, listed in self._own(output).items():
            entry = files.get(path)
            if entry and (entry.size, entry.version) == listed:
                found[path] = entry
            elif is_part(posixpath.basename(path)):  # later jobs may add to a list of bad records
                return None
        for name, marker in self.markers.items():
            if output in ("", name):
                found[SUCCESS if name == output else f"{name}/{SUCCESS}"] = entry_of(marker)
        return found

    def _own(self, output: str) -> dict[str, tuple[int, str]]:
        start = f"{output}/" if output else ""
        return {p.removeprefix(start): f for p, f in self.files.items() if p.startswith(start)}


def write_receipt(
    path: str, files: dict[str, Entry], parents: bool = False, markers: Mapping[str, bytes] = {}
) -> None:
    storage, paths = storage_at(path), {}
    for number, (name, content) in enumerate(markers.items()):
        paths[name] = f".{number}/{SUCCESS}"
        storage.write(path + paths[name], content, parents=True)
    listed = {name: (entry.size, entry.version) for name, entry in files.items()}
    storage.write(path, msgspec.json.encode(Receipt(VERSION, listed, paths)), parents=parents)


def read_receipt(path: str) -> Receipt | None:
    try:
        receipt = msgspec.json.decode(storage_at(path).read(path), type=Receipt)
    except FileNotFoundError:
        return None
    receipt.markers = {name: path + end for name, end in receipt.markers.items()}
    return receipt
