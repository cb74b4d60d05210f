"""What an MRJob asks of whoever launches it: its files, and the fields for its properties."""

import sys
from contextlib import redirect_stdout
from importlib.util import find_spec
from os.path import dirname, isfile

from kreduce.hadoop.jobconf import spec_fields
from kreduce.model.reasons import TaskError
from kreduce.program.loading import load_module
from kreduce.program.mrjob_imports import supply_removed_modules
from kreduce_client.errors import UsageError
from kreduce_client.request import JobRequest


def with_needs(request: JobRequest) -> JobRequest:
    """Loads the job, as mrjob's own launcher does."""
    fields, search_path = request.fields, sys.path.copy()
    sys.path += [request.import_root or dirname(request.script or ""), "."]
    try:
        with redirect_stdout(sys.stderr):
            module = load_module(fields.get("app"), fields.get("code"), request.script)
            if "mrjob.job" not in sys.modules:
                return request
            from kreduce.hadoop.mrjob_job import Launch, find_job_class

            if not (job_class := find_job_class(module)):
                return request
            launch = Launch(job_class, fields.get("args", []))
        implied = spec_fields(launch.confs[0], launch.confs[-1])
    except TaskError:
        return request  # the worker may have what is missing here, or else it says what is wrong
    finally:
        sys.path[:] = search_path
    for path, value in implied.items():
        group, name = path.split(".")
        fields.setdefault(group, {}).setdefault(name, value)
    files = {name: path for name, path in launch.files.items() if name not in request.files}
    if missing := [path for path in files.values() if not isfile(path)]:
        raise UsageError(f"{job_class.__name__} asks to ship {missing[0]}, which is not a file")
    return request._replace(files={**files, **request.files})


def check_conf(args: list[str]) -> None:
    """Checks this machine's mrjob.conf, which the workers on a cluster cannot see."""
    if not find_spec("mrjob"):
        return
    supply_removed_modules()
    from kreduce.hadoop.mrjob_conf import refuse_conf

    try:
        refuse_conf(args)
    except TaskError as error:
        raise UsageError(error.message) from None
