"""A job as the command line asks for it, before it is checked, run or sent."""

from collections.abc import Mapping
from typing import Any, NamedTuple

Fields = dict[str, Any]


class JobRequest(NamedTuple):
    fields: Fields  # the spec, as in a manifest
    script: str | None  # the file that its code came from
    files: Mapping[str, bytes | str]  # name in the working folder -> content, or path
