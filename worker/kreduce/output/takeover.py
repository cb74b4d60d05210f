"""The commit of a job that may have ended long ago, in the hands of a later job or of the user.

Others may have written to the output since. Their rows are newer, so the commit must not take them.
"""

import posixpath
from collections.abc import Callable

from kreduce.model.reasons import Reason, TaskError
from kreduce.model.settings import is_remote
from kreduce.output.commit import Commit, StagingLostError
from kreduce.output.folder import SUCCESS, is_data, list_results
from kreduce.output.staging import Record, Staging, TableChange


class Takeover(Commit):
    def __init__(self, staging: Staging, before_change: Callable[[], None], by_hand: bool) -> None:
        super().__init__(staging, before_change)
        self._by_hand = by_hand

    def run(self, record: Record) -> bool:
        """Returns False if there was nothing to finish."""
        if not (self.staging.stands or self._placed(record)):
            if self.staged():  # the job's clean-up had just taken the fence
                self.staging.put_up_fence()
            elif self._has_changed_nothing(record):  # an attempt woke after its job had ended
                self._storage.remove_tree(self.staging.records)
                return False
        try:
            if not self._placed(record):
                self._check_no_file_is_newer(record)
            self.finish(record)
        except StagingLostError:
            is_sealing = record.outputs and self._placed(record)
            if is_sealing or not record.kept.tables or self._has_changed_rows(record):
                raise
            self._give_up(record, restores_success=True)
            return False
        return True

    def how_to_give_up(self, record: Record) -> str:
        if not record.kept.mark:
            return "run that job again, with --overwrite"
        files = f" and the files part-*{record.kept.mark}*"
        if record.kept.tables:  # a log may list those in a table, and the others there do no harm
            plain = [name for name in record.outputs if name not in record.kept.table_names]
            files = f"{files} in {', '.join(plain)}" if plain else ""
        return f"remove {self.staging.records}{files}, and run that job again"

    def _transactions(self, record: Record) -> list[TableChange]:
        return record.kept.tables

    def _end_without_tables(self, record: Record, problem: str) -> str:
        if not self._by_hand:
            return super()._end_without_tables(record, problem)
        self._give_up(record, restores_success="" in record.kept.folders)
        return (
            f"{problem}. The commit has ended without that table's rows, and its other outputs have"
            " theirs: run the job again for that table alone"
        )

    def _check_no_file_is_newer(self, record: Record) -> None:
        output, sizes = self.staging.output, {move.target: move.size for move in record.moves}
        present = self._outgoing(record.kept, record.replaces, sizes)
        for folder in record.kept.partitions:
            listed = self._storage.entries(f"{output}/{folder}".rstrip("/"), is_data)
            present |= {folder + entry.name: entry for entry in listed if not entry.is_folder}
        if not (fence := self._storage.stat(self.staging.fence)):
            return  # a later job has been here, and nothing can be removed any more
        for path, entry in present.items():
            is_marked = record.kept.mark and record.kept.mark in entry.name
            if is_marked or entry.name == SUCCESS or entry.size == sizes.get(path):
                continue
            way_out = "move it away until that commit is finished, or remove it"
            if path in record.old:
                # In S3 a file that is being discarded is a copy of the fence.
                is_going = is_remote(output) and entry.size == fence.size
                if self._by_hand or is_going or entry.version == record.old[path]:
                    continue
                way_out += "; if the folder was only copied, run `kreduce commit`"
            raise TaskError(
                Reason.OUTPUT_EXISTS,
                f"{posixpath.join(output, path)} was written after an earlier job began a commit"
                f" that replaces its folder, and left it half done: {way_out}",
            )

    def _has_changed_nothing(self, record: Record) -> bool:
        """A commit takes `_SUCCESS` away before any other file goes or comes."""
        present = list_results(self.staging.output, record.replaces)
        has_placed = any(move.target in present for move in record.moves)
        return SUCCESS in present or not (has_placed or record.old)
