"""A job as its workers see it: the spec, and the places that the platform chose for it."""

import posixpath

from msgspec import Struct

from kreduce.model.spec import Spec

LOGS_SUFFIX = ".logs"


def is_remote(path: str) -> bool:
    """Also with a scheme that is not offered, so that `s3a://x` never becomes a local folder."""
    return "://" in path and path.partition("://")[0].isalnum()


def resolve(root: str, path: str) -> str:
    return path if is_remote(path) else posixpath.join(root, path)


class JobSettings(Struct, kw_only=True):
    uid: str
    spec: Spec
    root: str  # where relative paths start: the volume, or the folder of `kreduce run`
    scratch_root: str  # holds a folder for each job, named by its UID
    files: str | None = None  # a folder of helper modules and side data
    script: str | None = None  # the file that `spec.code` was read from, on this machine
    import_root: str | None = None  # the folder above the package of `spec.app`, on this machine
    code_name: str = ""  # what its submitter called the file of `spec.code`
    keeps_logs: bool = False  # whether what tasks print is stored, besides being shown
    receipt: str = ""  # where the commit notes the output's files, for whoever reads them later
    is_scratch_temporary: bool = False  # then no job outlives this machine, so none waits for fsync

    def resolve(self, path: str) -> str:
        return resolve(self.root, path)

    def with_code_name(self, text: str) -> str:
        """A traceback, with the submitter's name for the job's file."""
        return text.replace("<spec.code>", self.code_name) if self.code_name else text

    @property
    def scratch(self) -> str:
        return f"{self.scratch_root}/{self.uid}"

    @property
    def cache(self) -> str | None:
        """Our own folder inside the user's. Its name keeps it from being read as input."""
        given = self.spec.cache
        return given and f"{self.resolve(given).rstrip('/')}/_kreduce_cache"

    @property
    def intermediate_root(self) -> str:
        return self.cache or self.scratch

    @property
    def logs(self) -> str:
        """Beside the intermediate files, since logs outlive them: they go with the job."""
        return self.scratch + LOGS_SUFFIX


class Setup(Struct):
    """The first message that a task process gets."""

    settings: JobSettings
    memory: int  # the resident size that it may reach
    cpus: int  # its share of the worker's
    workspace: str  # a local folder of its own, inside one that the whole worker shares
    import_log: str = ""  # a local file that all task processes on this machine may share
    devices: str | None = None  # the GPUs that it may see, if it shares the worker's
