"""Makes Python follow the .pth files of a job's requirements, as it does for site-packages alone.

A copy of this file, in a folder among those packages, is the `sitecustomize` of each Python that
job code starts. So it uses nothing of kreduce.
"""

import os
import site
import sys


def add_site(packages: str) -> None:
    """Puts the folder, and those that its .pth files name, first in the search path."""
    others = [path for path in sys.path if path != packages]
    sys.path[:] = [packages, *others]
    site.addsitedir(packages)
    sys.path.sort(key=others.__contains__)


def _run_hidden_sitecustomize() -> None:
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    if (spec := PathFinder.find_spec("sitecustomize")) and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    _folder = os.path.dirname(__file__)
    sys.path.remove(_folder)
    add_site(os.path.dirname(_folder))
    _run_hidden_sitecustomize()
