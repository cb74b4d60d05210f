"""Removes what a job left behind, given only its scratch folder: the job itself may be gone."""

import posixpath

import msgspec

from kreduce.engine.output import STAGING_PREFIX
from kreduce.settings import is_remote
from kreduce.storage import storage_at

_NOTES = "staging"


class _Note(msgspec.Struct):
    version: int
    staging: str
    made: list[str]  # the output folder and its parents, as far as they were missing


def make_staging(scratch: str, staging: str) -> None:
    """Makes a staging folder, having first noted in scratch where it is."""
    storage = storage_at(staging)
    folder, name = posixpath.split(staging)
    made = []
    while not is_remote(folder) and storage.stat(folder) is None:
        made.append(folder)
        folder = posixpath.dirname(folder)
    note = msgspec.json.encode(_Note(1, staging, made))
    storage_at(scratch).write(f"{scratch}/{_NOTES}/{name}", note, parents=True)
    storage.make_folder(staging, parents=True)


def clean(scratch: str, keep: bool = False) -> None:
    """Removes a job's staging folders, an empty output folder of its making, and its scratch."""
    storage = storage_at(scratch)
    made = []
    for name in storage.names(f"{scratch}/{_NOTES}"):
        try:
            note = msgspec.json.decode(storage.read(f"{scratch}/{_NOTES}/{name}"), type=_Note)
        except (FileNotFoundError, msgspec.DecodeError):
            continue
        if posixpath.basename(note.staging).startswith(STAGING_PREFIX):
            storage_at(note.staging).remove_tree(note.staging)
            made += note.made
    if not keep:
        storage.remove_tree(scratch)
    for folder in sorted(made, reverse=True):
        storage_at(folder).remove_if_empty(folder)
