"""A job's helper modules and side data, fixed at its start so that no edit can mix versions.

They travel as zip archives that are known by their digests. A worker fetches each archive once,
and each of its task processes gets a working folder of its own with the files.
"""

import os
import posixpath
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import IO, BinaryIO

from kreduce.model.reasons import Reason, TaskError
from kreduce.model.settings import JobSettings
from kreduce.storage import storage_at
from kreduce.storage.locks import locked

# A ConfigMap has no folders. A file with this ending is an archive, and stands for its content.
PACKED_SUFFIX = ".kreduce-zip"
_NEVER_SHIPPED = {"__pycache__", ".git", ".ipynb_checkpoints"}
_CHUNK = 1 << 20


def files_below(
    name: str, path: str, wanted: Callable[[str], bool] = bool
) -> Iterator[tuple[str, str]]:
    """The name and the path of a file, or of each wanted file in a folder."""
    if not os.path.isdir(path):
        yield name, path
        return
    for entry in storage_at(".").walk(path, lambda n: n not in _NEVER_SHIPPED and wanted(n)):
        yield posixpath.join(name, os.path.relpath(entry.path, path)), entry.path


def write_archive(files: Mapping[str, str], archive: IO[bytes]) -> str:
    """Returns its digest, which depends on the files' names, content and executable bits alone."""
    import zipfile

    with zipfile.ZipFile(archive, "w") as packed:

        def add(name: str, is_executable: object, content: IO[bytes]) -> None:
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o755 if is_executable else 0o644) << 16
            with content, packed.open(member, "w", force_zip64=True) as copy:
                shutil.copyfileobj(content, copy, _CHUNK)

        for name, path in sorted(files.items()):
            if not name.endswith(PACKED_SUFFIX):
                add(name, os.stat(path).st_mode & 0o111, open(path, "rb"))  # noqa: SIM115
                continue
            with zipfile.ZipFile(path) as inner:
                for each in inner.infolist():
                    add(each.filename, each.external_attr >> 16 & 0o111, inner.open(each))
    return _digest(archive)


def pack(folder: str, archive: BinaryIO) -> str:
    """For the plan: writes the files of `filesFrom` or `--file`, and returns their digest."""
    # A mounted ConfigMap changes by swapping this link, so following it once gives one version.
    current = os.path.join(folder, "..data")
    root = os.path.realpath(current if os.path.isdir(current) else folder)
    try:
        os.stat(root)
        return write_archive(dict(files_below("", root)), archive)
    except (FileNotFoundError, PermissionError) as error:
        # A ConfigMap's old version may just have been removed, and the next attempt will do.
        reason = Reason.STORAGE_ERROR if os.path.isdir(current) else Reason.INVALID_JOB
        message = f"cannot read the job's file {error.filename}: {error.strerror}"
        raise TaskError(reason, message) from None


def working_folder(
    settings: JobSettings, own: Mapping[str, str], workspace: str, advance: Callable[[], None]
) -> str | None:
    """Has the files of `own`, the plan's archive by its digest, and those of `storedFiles`.

    Raises FileNotFoundError if the plan's archive is missing or damaged.
    """
    stored = {posixpath.basename(path)[:16]: path for path in settings.spec.stored_files}
    if not (own or stored):
        return None
    folder = f"{workspace}/files-{''.join(own)}"
    if os.path.isdir(folder):
        return folder
    shutil.rmtree(draft := f"{folder}.draft", ignore_errors=True)
    os.makedirs(draft)
    for digest, path in {**stored, **own}.items():
        try:
            files = _fetch_once(settings.resolve(path), digest, os.path.dirname(workspace), advance)
        except FileNotFoundError:
            if digest in own:
                raise
            way_out = "remove it if it is there, and submit the job again"
            message = f"{path}, of storedFiles, is missing or damaged: {way_out}"
            raise TaskError(Reason.INVALID_JOB, message) from None
        copy = shutil.copy if digest in own else _share
        shutil.copytree(files, draft, copy_function=copy, dirs_exist_ok=True)
    os.rename(draft, folder)
    return folder


def _share(source: str, target: str) -> None:
    """A large file lies on the disk once for all task processes, so none of them may change it."""
    if os.path.getsize(source) <= _CHUNK:
        shutil.copy(source, target)
        return
    os.link(source, target)
    os.chmod(target, os.stat(target).st_mode & 0o555)


def _fetch_once(path: str, digest: str, shared: str, advance: Callable[[], None]) -> str:
    import tempfile
    import zipfile

    def wait() -> None:  # for another process's download, which is no lack of progress
        advance()
        time.sleep(0.02)

    folder = f"{shared}/archive-{digest}"
    with locked(f"{folder}.lock", wait):
        if os.path.isdir(folder):
            return folder
        shutil.rmtree(draft := f"{folder}.draft", ignore_errors=True)
        os.mkdir(draft)
        with tempfile.TemporaryFile(dir=shared) as archive, storage_at(path).open(path) as source:
            for data in iter(partial(source.read, _CHUNK), b""):
                archive.write(data)
                advance()
            if not _digest(archive, advance).startswith(digest):
                raise FileNotFoundError(path)
            with zipfile.ZipFile(archive) as packed:
                for member in packed.infolist():
                    executable = member.external_attr >> 16 & 0o111
                    os.chmod(packed.extract(member, draft), 0o755 if executable else 0o644)
                    advance()
        os.rename(draft, folder)
    return folder


def _digest(archive: IO[bytes], advance: Callable[[], None] = lambda: None) -> str:
    import hashlib

    archive.seek(0)
    digest = hashlib.sha256()
    while data := archive.read(_CHUNK):
        digest.update(data)
        advance()
    return digest.hexdigest()[:16]
