"""Stands in for the three names that mrjob imports from modules which Python 3.12 and 3.13 lack."""

import re
import shlex
import shutil
import sys
from importlib.util import find_spec
from types import ModuleType


def supply_removed_modules() -> None:
    if "pipes" not in sys.modules and find_spec("pipes") is None:
        _supply("pipes", quote=shlex.quote)
    if "distutils" not in sys.modules and find_spec("distutils") is None:
        _supply("distutils")
        _supply("distutils.spawn", find_executable=lambda name, path: shutil.which(name, path=path))
        _supply("distutils.version", LooseVersion=_version)


def _version(text: str) -> list[int]:
    """mrjob only compares versions."""
    return [int(number) for number in re.findall(r"\d+", text)]


def _supply(name: str, **members: object) -> None:
    sys.modules[name] = module = ModuleType(name)
    vars(module).update(members)
