"""Tests here run side by side, each in a namespace of its own.

Those marked `alone` break what all share, or need both cores: `make e2e` runs them one by one.
"""

from pathlib import Path

import pytest

from tests.cluster.gated import clean_counters
from tests.cluster.harness import Namespace


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.cluster)


@pytest.fixture
def space():
    space = Namespace()
    yield space
    print(space.describe())  # shown if the test failed
    space.delete()


@pytest.fixture(scope="session")
def clean():
    """The counters of a GatedJob that meets no fault."""
    space = Namespace()
    yield clean_counters(space)
    space.delete()
