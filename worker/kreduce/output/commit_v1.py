"""Takes over a commit of version 1, which kept two notes in scratch and had no fence."""

from contextlib import suppress

import msgspec

from kreduce.model.settings import JobSettings
from kreduce.output.folder import SUCCESS, check_output, list_results
from kreduce.output.staging import Staging
from kreduce.storage import storage_at


class _Note(msgspec.Struct):
    version: int
    files: dict[str, tuple[int, str]]  # size and version by name


def take_over(settings: JobSettings, plan: str, staging: Staging, parts: dict[str, str]) -> None:
    """Moves placed parts back, so that the commit can start afresh.

    `parts` holds the name in the output of each staged file.
    """
    storage, present = storage_at(staging.path), list_results(staging.output, ())
    if placed := _read(f"{plan}.placed"):  # the staging folder may be gone: only the marker is left
        storage.remove_tree(staging.path)
        if all(name in present and present[name].size == n for name, (n, _) in placed.items()):
            storage.write(f"{staging.output}/{SUCCESS}", b"")
        return
    if (checked := _read(f"{plan}.checked")) is None:
        check_output(settings, ())
    staged = {entry.name: entry for entry in storage.entries(staging.path, bool)}
    for file, name in parts.items():
        now = present.get(name)
        if file not in staged and now and (checked or {}).get(file) == (now.size, now.version):
            storage.place(now, f"{staging.path}/{file}")
    staging.put_up_fence()


def _read(path: str) -> dict[str, tuple[int, str]] | None:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(storage_at(path).read(path), type=_Note).files
    return None
