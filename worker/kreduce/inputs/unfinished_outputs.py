"""Refuses an input that is only some of an output: a trial's, Spark's so far, or half a commit."""

import posixpath
import re
from collections.abc import Callable, Iterable

from kreduce.formats.source import bad_input
from kreduce.inputs.marked_folders import Mark
from kreduce.model.reasons import TaskError
from kreduce.output.folder import LIMITED, SUCCESS, is_result
from kreduce.output.staging import staging_folders
from kreduce.storage import is_away, map_concurrently, storage_at

_PARTITIONS = re.compile(r"(/[^/]*=[^/]*)+$")
_Advance = Callable[[], None]

BEING_WRITTEN = Mark(
    "_temporary",
    "_temporary",
    "has a folder _temporary and no _SUCCESS, so the job that writes it has not finished: wait for"
    " it or, to read the parts that are there, remove that folder",
    # A job that failed later may have left its `_temporary` beside a whole output.
    holds=lambda folder: not _has(folder.removesuffix("/"), SUCCESS),
)


def refuse_unfinished(files: Iterable[str], root: str, advance: _Advance) -> None:
    """A commit moves one part at a time. It costs a request for each folder with `_SUCCESS`."""
    unmarked = _those(_outputs_of(files), lambda folder: not _has(folder, SUCCESS), advance)
    # The staging folder of a named output lies one folder up.
    above = {posixpath.dirname(folder) for folder in unmarked}
    near = sorted(folder for folder in {*unmarked, *above} if folder and not folder.endswith(":"))
    for folder in _those(near, _is_in_a_commit, advance):
        raise bad_input(
            folder.removeprefix(root),
            "holds half of a job's commit, so parts are missing: wait for that job or, if it has"
            " ended, finish it with `kreduce commit`",
        )


def refuse_trials(files: Iterable[str], root: str, advance: _Advance) -> None:
    for folder in _those(_outputs_of(files), lambda folder: _has(folder, LIMITED), advance):
        raise trial_error(folder.removeprefix(root))


def trial_error(folder: str) -> TaskError:
    return bad_input(
        folder,
        "is the output of a trial, and lacks records: run the job that wrote it in full, give this"
        f" job a --limit too, or remove its {LIMITED} to take it as a sample",
    )


def _outputs_of(files: Iterable[str]) -> list[str]:
    places = {folder for folder, name in map(posixpath.split, files) if is_result(name)}
    return sorted({_PARTITIONS.sub("", folder) for folder in places})


def _those(folders: list[str], test: Callable[[str], bool], advance: _Advance) -> list[str]:
    def holds(folder: str) -> bool:
        advance()
        try:
            return test(folder)
        except OSError as error:  # a job may have the right to read its input, and no more
            if is_away(error):
                raise
            return False

    answers = map_concurrently(folders[0], holds, folders) if folders else []
    return [folder for folder, answer in zip(folders, answers, strict=True) if answer]


def _has(folder: str, name: str) -> bool:
    return storage_at(folder).is_file(f"{folder}/{name}")


def _is_in_a_commit(folder: str) -> bool:
    return any(each.commit_has_begun for each in staging_folders(folder))
