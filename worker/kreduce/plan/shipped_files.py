"""A job's helper modules and side data, fixed at its start so that no edit can mix versions."""

import os
from typing import BinaryIO

from kreduce.reasons import Reason, TaskError
from kreduce.storage import storage_at


def pack(folder: str, archive: BinaryIO) -> str:
    """Writes a folder's files to a seekable archive, and returns its digest."""
    import zipfile

    def refuse(error: OSError) -> None:
        raise error

    # A mounted ConfigMap changes by swapping this link, so following it once gives one version.
    current = os.path.join(folder, "..data")
    root = os.path.realpath(current if os.path.isdir(current) else folder)
    try:
        with zipfile.ZipFile(archive, "w", strict_timestamps=False) as packed:
            for parent, folders, files in os.walk(root, onerror=refuse, followlinks=True):
                folders[:] = sorted(set(folders) - {"__pycache__"})
                for path in (os.path.join(parent, name) for name in sorted(files)):
                    packed.write(path, os.path.relpath(path, root))
    except (FileNotFoundError, PermissionError) as error:
        # A ConfigMap's old version may just have been removed, and the next attempt will do.
        reason = Reason.STORAGE_ERROR if os.path.isdir(current) else Reason.INVALID_JOB
        message = f"cannot read the job's file {error.filename}: {error.strerror}"
        raise TaskError(reason, message) from None
    return _digest(archive)


def unpack(archive: BinaryIO, digest: str, workspace: str) -> str:
    import tempfile
    import zipfile

    folder = _folder(workspace, digest)
    draft = tempfile.mkdtemp(dir=workspace)
    with zipfile.ZipFile(archive) as packed:
        for member in packed.infolist():
            executable = member.external_attr >> 16 & 0o111
            os.chmod(packed.extract(member, draft), 0o755 if executable else 0o644)
    try:
        os.rename(draft, folder)
    except OSError:
        storage_at(draft).remove_tree(draft)
        if not os.path.isdir(folder):  # else another process was quicker
            raise
    return folder


def local_copy(path: str, digest: str, workspace: str) -> str | None:
    """The folder with the files of a stored archive, or None if that is missing or damaged."""
    if os.path.isdir(folder := _folder(workspace, digest)):
        return folder
    os.makedirs(workspace, exist_ok=True)
    try:
        with storage_at(path).open(path) as archive:
            return unpack(archive, digest, workspace) if _digest(archive) == digest else None
    except FileNotFoundError:
        return None


def _folder(workspace: str, digest: str) -> str:
    return os.path.join(workspace, f"files-{digest}")


def _digest(archive: BinaryIO) -> str:
    import hashlib

    archive.seek(0)
    digest = hashlib.sha256()
    while data := archive.read(1 << 20):
        digest.update(data)
    return digest.hexdigest()[:16]
