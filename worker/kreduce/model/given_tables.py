"""The names of the files in which the client hands a job a table that it had in memory.

A name holds a digest of the content. A folder belongs to one job, and goes with it.
"""

import re

from kreduce.model.spec import Spec

FOLDER = re.compile(r"(.*/)?tables/given-[0-9a-f]{32}")
FILE = re.compile(r"[0-9]{5,}-(?P<digest>[0-9a-f]{64})\.arrow")


def folder_in(scratch: str, token: str) -> str:
    """`token` is 32 random hex digits."""
    return f"{scratch}/tables/given-{token}"


def file_name(number: int, sha256: str) -> str:
    return f"{number:05}-{sha256}.arrow"


def is_given(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    return bool(FILE.fullmatch(name) and FOLDER.fullmatch(folder))


def given_paths(spec: Spec) -> list[str]:
    return list(filter(is_given, spec.input_paths))
