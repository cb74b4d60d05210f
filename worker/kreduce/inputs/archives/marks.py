"""Refuses the folders in an archive that would be refused outside it. A mark may come last."""

from collections.abc import Sequence

from kreduce.inputs.logged_tables.marks import TABLE_LOGS
from kreduce.inputs.marked_folders import MarkedFolders
from kreduce.inputs.unfinished_outputs import BEING_WRITTEN
from kreduce.output.folder import SUCCESS

_WAY_OUT = "unpack the archive, and give that folder"


class MarksInArchive:
    def __init__(self) -> None:
        self.read_folders: set[str] = set()  # each ends in a slash
        self._finished: set[str] = set()
        self._unfinished: set[str] = set()
        marks = [*TABLE_LOGS, BEING_WRITTEN._replace(holds=bool)]
        self._marked = MarkedFolders(
            [
                each._replace(problem=f"{each.problem.partition(':')[0]}: {_WAY_OUT}")
                for each in marks
            ]
        )

    def notice(self, path: str) -> None:
        folder, is_below, _ = f"{path}/".partition(f"/{BEING_WRITTEN.name}/")
        if is_below:
            self._unfinished.add(folder)
        elif path.endswith(f"/{SUCCESS}"):
            self._finished.add(path.rpartition("/")[0])
        else:
            self._marked.notice(path)

    def refuse_any(self, patterns: Sequence[str]) -> None:
        for folder in self._unfinished - self._finished:
            self._marked.notice(f"{folder}/{BEING_WRITTEN.name}")
        self._marked.refuse_any(self.read_folders, "/".join(patterns), "")
