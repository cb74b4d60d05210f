"""Installs a job's requirements, once in each worker."""

import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from kreduce.reasons import Reason, TaskError


class Requirements:
    def __init__(self, lines: Sequence[str], folder: str) -> None:
        self._lines = lines
        self._folder = Path(folder)
        self._installed = False
        self._lock = threading.Lock()

    @property
    def packages(self) -> str | None:
        return str(self._folder / "packages") if self._lines else None

    def install(self) -> None:
        with self._lock:
            if self._installed or not self.packages:
                return
            listing = self._folder / "requirements.txt"
            listing.write_text("\n".join(self._lines))
            pip = [sys.executable, "-P", "-m", "pip", "install", "--quiet", "--no-input"]
            pip += ["--disable-pip-version-check", "--no-cache-dir", "--upgrade"]
            pip += ["--target", self.packages, "--requirement", str(listing)]
            done = subprocess.run(pip, stdin=subprocess.DEVNULL, capture_output=True)
            if done.returncode:
                said = done.stderr.decode(errors="replace").strip()
                errors = [line for line in said.splitlines() if line.lower().startswith("error")]
                message = f"pip could not install the requirements: {(errors or [said])[-1]}"
                raise TaskError(Reason.REQUIREMENTS_FAILED, message, traceback=said[-4000:])
            self._installed = True
