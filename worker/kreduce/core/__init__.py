"""Holds records as bytes between the user's functions: it encodes, groups, sorts and decodes.

It knows nothing of files, tasks or jobs. docs/data-path.md describes the encodings.
"""

# mypy: implicit-reexport
# ruff: noqa: F401
from kreduce.core.errors import DamagedError, PairError, UnreadTagError
from kreduce.core.native import (
    HEAVY_KEYS,
    BlockSink,
    Caller,
    CallSink,
    CoGroups,
    Copier,
    Cursor,
    Grouper,
    Groups,
    KeyColumns,
    Merge,
    NoValues,
    Once,
    Pairs,
    Relay,
    Router,
    Sink,
    Sorted,
    TextSink,
    Values,
    change_width,
    encode_key,
    least_width,
    refuse_pairs,
    split_lines,
)
