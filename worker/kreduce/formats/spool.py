"""A local file for what a part cannot write yet."""

import os
import pickle
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

_IN_MEMORY = 1 << 20


def open_spool(workspace: str = "") -> BinaryIO:
    """It has no name, so nothing is left of it if the process dies."""
    import tempfile

    if workspace:
        os.makedirs(workspace, exist_ok=True)
    return cast(BinaryIO, tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=workspace or None))


def unpickled(spool: BinaryIO) -> Iterator[Any]:
    """The pickles that were written to a spool, one after another. It is closed at their end."""
    with spool:
        end = spool.tell()
        spool.seek(0)
        while spool.tell() < end:
            yield pickle.load(spool)
