"""Users' files. Each format is a `FileFormat`, and nothing outside this folder tests its name."""

from importlib import import_module

from kreduce.formats.interface import FileFormat
from kreduce.model.formats import FORMATS

loaded: dict[str, FileFormat] = {}  # by name. kreduce.testing adds formats that lie in memory


def format_named(name: str) -> FileFormat:
    if name not in loaded:
        module, _, kind = FORMATS[name][0].rpartition(".")
        loaded[name] = getattr(import_module(f"{__name__}.{module}"), kind)(name)
    return loaded[name]
