"""Gives Polars in job code the task process's share of memory, and a place of its own to spill."""

import os

_MEMORY, _FOLDER = "POLARS_OVERRIDE_TOTAL_MEMORY_MB", "POLARS_OOC_SPILL_DIR"


def share_with_polars(memory: int, workspace: str) -> None:
    """A user's value wins. Polars gets half, as it counts only its own frames and overshoots."""
    os.environ.setdefault(_MEMORY, str(max(1, memory // 2 // 10**6)))
    if _FOLDER not in os.environ:
        # Not in os.environ, which must be equal in all processes that import libraries early.
        os.putenv(_FOLDER, f"{os.path.abspath(workspace)}/polars")
