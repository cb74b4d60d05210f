"""`kreduce ls` and `kreduce rm`, in the helper pod. Paths start at the claim's top."""

import glob
import os
from collections.abc import Iterator, Mapping

from kreduce.inputs.globs import expand_braces, matcher
from kreduce.inputs.listing import what_is_near
from kreduce.storage import storage_at
from kreduce.transfer.messages import Listed, Remove, TransferError
from kreduce.transfer.receiving import check_within


def matches(pattern: str) -> list[str]:
    if paths := [pattern] if os.path.lexists(pattern) else sorted(glob.glob(pattern)):
        return paths
    raise TransferError(f"{pattern} is not on the claim: {what_is_near('', pattern)}")


def list_files(pattern: str) -> Iterator[Listed]:
    """What matches, or what is in the folder of that very name."""
    paths = matches(pattern)
    if paths == [pattern] and os.path.isdir(pattern):
        paths = [os.path.join(pattern, name) for name in sorted(os.listdir(pattern))]
    for path in map(os.path.normpath, paths):
        status = os.stat(path, follow_symlinks=os.path.exists(path))
        yield Listed(os.fsencode(path), os.path.isdir(path), status.st_size, status.st_mtime)


def remove(request: Remove) -> list[str]:
    """Removes all that is named, or nothing."""
    found = (path for each in request.paths for path in matches(os.fsdecode(each)))
    paths = list(dict.fromkeys(map(os.path.normpath, found)))
    for path in paths:
        if path == ".":
            raise TransferError("that is the whole claim: name its folders, or delete the claim")
        check_within(os.path.dirname(path) or ".", ".")
        if _is_folder(path) and not request.recursive:
            raise TransferError(f"{path} is a folder: add -r to remove it with all that is in it")
        _check_unused(path, request.used)
    for path in paths:
        storage = storage_at(".")
        (storage.remove_tree if _is_folder(path) else storage.remove)(os.path.abspath(path))
    return paths


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _check_unused(path: str, used: Mapping[str, str]) -> None:
    real = os.path.relpath(os.path.realpath(os.path.dirname(path) or "."))
    spellings = {path, os.path.normpath(os.path.join(real, os.path.basename(path)))}
    for pattern, job in used.items():
        choices = {pattern, *expand_braces(pattern)}
        choices |= {os.path.relpath(os.path.realpath(choice)) for choice in choices}
        if any(_overlap(choice, spelling) for choice in choices for spelling in spellings):
            way_out = "wait for its end, or delete it"
            raise TransferError(f"the job {job} uses {path}, so nothing was removed: {way_out}")


def _overlap(pattern: str, path: str) -> bool:
    """Whether the path is, holds, or lies in something that the pattern matches."""
    parts = [part for part in os.path.normpath(pattern).split("/") if part != "."]
    for part, name in zip(parts, path.split("/"), strict=False):
        if part == "**":
            break
        if not matcher(part)(name):
            return False
    return True
