"""Gives small jobs on a disk the merge stage that only large ones in S3 would get."""

from contextlib import contextmanager
from unittest import mock

from hypothesis import strategies as st

from kreduce.model.merge_grid import Grid
from kreduce.plan import planner

GRIDS = st.none() | st.builds(Grid, st.integers(1, 3), st.integers(1, 2))


@contextmanager
def merging(grid):
    with (
        mock.patch.object(planner, "is_remote", return_value=True),
        mock.patch.object(planner, "choose_grid", return_value=grid),
    ):
        yield
