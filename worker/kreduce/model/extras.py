"""Libraries that only some jobs need. Each is an extra of the package, and the image has all."""

from importlib.util import find_spec

from kreduce.model.reasons import Reason, TaskError


def require(module: str, needed_by: str, package: str = "") -> None:
    """Call it before importing `module`. `package` is its name for pip, if that differs."""
    if find_spec(module) is None:
        package = package or module
        raise TaskError(
            Reason.INVALID_JOB,
            f"{needed_by} needs {package}, which is not installed: run `pip install {package}`"
            " or, for a cluster, name it in the job's requirements (--requirements)",
        )
