"""What the client and the operator must know of a spec's paths, neither of which opens one."""

import re

from kreduce.model.spec import Spec

DATE_PLACEHOLDER = re.compile(r"\{\{ *date(?: *- *([0-9]+))? *\}\}")
_READ_ONLY = re.compile(r"(https?|iceberg)://", re.IGNORECASE)
_USER = re.compile(r"^(https?://)[^/?]*@", re.IGNORECASE)
NO_USERS = "a URL with a user's name is not offered: sign it, or fetch the file first"


def is_url(path: str) -> bool:
    return path.lower().startswith(("http://", "https://"))


def without_query(path: str) -> str:
    """A path that is fit to be printed: a URL's query may hold a signature."""
    return _USER.sub(r"\1", path).partition("?")[0] if _READ_ONLY.match(path) else path


def has_user(path: str) -> bool:
    return bool(_USER.match(path))


def check_paths(spec: Spec) -> None:
    """Raises ValueError for a path that no job could use as it was meant."""
    written = {
        "output.path": spec.output.path,
        "cache": spec.cache or "",
        "storage.scratch": spec.storage.scratch or "",
    }
    for field, path in written.items():
        if _READ_ONLY.match(path):
            raise ValueError(
                f"{field} {without_query(path)} can only be read: give a folder, or an s3:// path"
            )
    for path in filter(has_user, spec.input_paths):
        raise ValueError(f"{without_query(path)}: {NO_USERS}")
    for path in filter(DATE_PLACEHOLDER.search, [*spec.input_paths, *written.values()]):
        raise ValueError(
            f"only `kreduce run` and `kreduce submit` fill in the date of {without_query(path)}:"
            " start the job with one of them, or write the day"
        )
