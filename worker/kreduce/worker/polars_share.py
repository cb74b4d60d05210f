"""Gives Polars in job code the task process's share of memory, and a place of its own to spill."""

import os

_MEMORY, _FOLDER = "POLARS_OVERRIDE_TOTAL_MEMORY_MB", "POLARS_OOC_SPILL_DIR"
_LIBRARIES = 256 << 20  # with the buffers in which its results are written


def share_with_polars(memory: int, workspace: str) -> None:
    """A user's value wins. Polars may take twice what it is given, and counts only its frames."""
    share = max((memory - _LIBRARIES) // 2, memory // 4)
    os.environ.setdefault(_MEMORY, str(max(1, share // 10**6)))
    if _FOLDER not in os.environ:
        # Not in os.environ, which must be equal in all processes that import libraries early.
        os.putenv(_FOLDER, f"{os.path.abspath(workspace)}/polars")
