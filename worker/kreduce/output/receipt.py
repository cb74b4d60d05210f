"""Which files a job's commit put in place, so that readers tell its output from a later one."""

import msgspec

from kreduce.output.folder import SUCCESS
from kreduce.storage import Entry, storage_at

RECEIPT = "output.json"


class Receipt(msgspec.Struct):
    version: int
    files: dict[str, tuple[int, str]]  # size and version, by the path below the output folder

    def covers(self, files: dict[str, Entry], output: str = "") -> bool:
        """Whether these are the job's files and no others: of all outputs, or of a named one."""
        start = f"{output}/" if output else ""
        own = {p.removeprefix(start): f for p, f in self.files.items() if p.startswith(start)}
        return own == {p: (e.size, e.version) for p, e in files.items() if e.name != SUCCESS}


def write_receipt(path: str, files: dict[str, Entry], parents: bool = False) -> None:
    receipt = Receipt(1, {name: (entry.size, entry.version) for name, entry in files.items()})
    storage_at(path).write(path, msgspec.json.encode(receipt), parents=parents)


def read_receipt(path: str) -> Receipt | None:
    try:
        return msgspec.json.decode(storage_at(path).read(path), type=Receipt)
    except FileNotFoundError:
        return None
