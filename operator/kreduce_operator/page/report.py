"""The file of `kreduce run --report`."""

import os
from collections.abc import Callable
from pathlib import Path

import msgspec

from kreduce_operator.coordinator.coordinator import Coordinator
from kreduce_operator.page.document import still_page
from kreduce_operator.page.state import Job, encode_state


class ReportError(Exception):
    """The report could not be written where it is wanted."""


class Report:
    def __init__(self, path: str, name: str, say: Callable[[str], None]) -> None:
        """Refuses a bad path now, and not after the job."""
        self._path, self._name, self._say = Path(path), name, say
        # So that a forgotten value cannot make an input file the report.
        if self._path.suffix.lower() not in (".html", ".htm"):
            raise ReportError(f"--report {path}: give a name that ends in .html")
        folder = self._path.parent
        if os.path.isdir(path) or not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            raise ReportError(f"--report {path}: give a file in a folder that you can write to")

    def write(self, coordinator: Coordinator) -> None:
        """A report that cannot be written does not change the job's verdict."""
        job = Job(msgspec.to_builtins(coordinator.progress().progress), coordinator)
        try:
            self._path.write_text(still_page(encode_state({self._name: job})), "utf-8")
        except OSError as error:
            self._say(f"cannot write the report {self._path}: {error.strerror}")
        else:
            self._say(f"the report is in {self._path}")
