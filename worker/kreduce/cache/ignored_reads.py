"""What ordinary libraries read, and must not count, or no result would ever be reused."""

import os
import re

from kreduce.model import PACKAGE_FOLDER
from kreduce.model.settings import JobSettings
from kreduce.observer import Access, Event
from kreduce.program import packages

_MACHINE = re.compile(
    r"/(proc|sys|dev(?!/shm/)|(var/)?run/(kreduce|systemd))(/|$)"
    r"|/etc/(hosts|hostname|resolv\.conf|machine-id)$"
    r"|(/var)?/run/secrets/(kubernetes\.io|(pods\.)?eks\.amazonaws\.com|azure|tokens)(/|$)"
    # The node's GPU driver, which only pods with a GPU have, and so no lookup.
    r"|/usr/local/nvidia(/|$)|/(usr/)?lib(64)?/([-\w]+/)?lib(cuda|nvidia-[-\w]+)\.so[.\d]*$"
)


class IgnoredReads:
    def __init__(self, settings: JobSettings, workspace: str, import_path: list[str]) -> None:
        """`workspace` is the process's own folder, inside one that its whole worker shares.

        `import_path` is that of the loaded job, in which the plan has found the packages.
        """
        self._workspace = workspace
        self._import_path = import_path
        own = PACKAGE_FOLDER[:-1], os.path.dirname(workspace), settings.scratch
        self._own = tuple(f"{folder}/" for folder in (*own, settings.cache))

    def includes(self, event: Event) -> bool:
        path = event.name
        if path.startswith(f"{self._workspace}/files-"):
            return False
        if _MACHINE.match(path) or f"{path}/".startswith(self._own):
            return True
        if event.access in (Access.STAT, Access.RESOLVE) and self._workspace.startswith(f"{path}/"):
            return True  # the way to a shipped file, which is another in each run
        # Packages count by their RECORD, and the standard library by Python's version.
        if event.access is Access.READ and event.mode and not os.path.isdir(path):
            return packages.is_standard(path) or packages.is_recorded(path, self._import_path)
        return packages.is_installed(f"{path}/")
