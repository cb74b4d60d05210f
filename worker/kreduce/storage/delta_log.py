"""Opens a Delta table's log with deltalake, as the identity that kreduce's own requests have."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from kreduce.model.extras import require
from kreduce.model.settings import is_remote
from kreduce.observer import unobserved

if TYPE_CHECKING:
    from deltalake import DeltaTable

LOG = "_delta_log"


def storage_options(path: str) -> dict[str, str]:
    """deltalake reads the usual variables by itself, but not those of one bucket, nor a profile."""
    if path.startswith("s3://"):
        from kreduce.storage.s3_client import options_for_delta

        return options_for_delta(path.split("/")[2])
    is_plain = os.getenv("AZURE_STORAGE_ENDPOINT", "").startswith("http://")
    return {"allow_http": "true"} if is_remote(path) and is_plain else {}


def problem_with_path(path: str) -> str:
    """deltalake would open another table, or none, whichever way the path were quoted."""
    found = re.search("%[0-9a-fA-F]{2}" + "|[#?]" * is_remote(path), path)
    return f"has {found[0]} in its path, which deltalake would read as in a URL" if found else ""


@unobserved()
def open_table(path: str, version: int | None = None) -> "DeltaTable":
    """Raises OSError if storage fails, and deltalake's DeltaError if the log is at fault."""
    require("deltalake", "a Delta table")
    from deltalake import DeltaTable

    with log_errors(path):
        return DeltaTable(path, version, storage_options(path))


@contextmanager
def log_errors(path: str) -> Iterator[None]:
    """deltalake's errors of storage become ours, which tell an outage and show no secret."""
    from deltalake.exceptions import DeltaError

    try:
        yield
    except (DeltaError, OSError) as error:
        if not (is_remote(path) and "Error performing" in str(error)):
            raise
        from kreduce.storage.bucket_errors import as_os_error

        raise as_os_error(error, path) from None
    except ValueError as error:
        if not is_remote(path):
            raise
        raise OSError(errno.EINVAL, str(error), path) from None
