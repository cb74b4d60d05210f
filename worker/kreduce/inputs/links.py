"""Finds the files that a listing has twice, as through a link `latest` to a folder beside it."""

import os
from collections.abc import Collection
from functools import cache

from kreduce.model.settings import is_remote


def once_each(paths: Collection[str]) -> list[str]:
    """Of several paths to one file, it keeps the one with the fewest links."""
    real_folder = cache(os.path.realpath)

    @cache
    def links_in(folder: str) -> int:
        parent = os.path.dirname(folder)
        return os.path.islink(folder) + (parent != folder and links_in(parent))

    on_disk = (os.path.split(path) for path in paths if not is_remote(path))
    firsts: dict[str, str] = {}
    repeated = set()
    for folder, name in sorted(on_disk, key=lambda each: links_in(each[0])):
        path = os.path.join(folder, name)
        if firsts.setdefault(os.path.join(real_folder(folder), name), path) != path:
            repeated.add(path)
    # Links to a file that is not itself in the input are files of their own, as in git-annex.
    repeated.update(
        p for p in firsts.values() if os.path.islink(p) and os.path.realpath(p) in firsts
    )
    return [path for path in paths if path not in repeated]
