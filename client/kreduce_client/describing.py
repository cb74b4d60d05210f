"""Makes a JobRequest of a job's name, its inputs and the options, or refuses to."""

import os
import re
import sys
import tokenize
import traceback
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import Any, cast

from kreduce.model.spec import NAME_PATTERN
from kreduce_client.dates import day_of
from kreduce_client.errors import UsageError
from kreduce_client.options import Input, Inputs, Options, Path, as_list
from kreduce_client.request import JobRequest, apply_options, set_paths


def describe_job(job: Path, inputs: Inputs, options: Options) -> JobRequest:
    request = _read_job(job := os.fspath(job))
    fields, tables = request.fields, {}
    is_named = isinstance(inputs, Mapping) and not _is_table(inputs)
    for name, given in cast(Mapping[str, Input], inputs if is_named else {"": inputs}).items():
        if name and not re.fullmatch(NAME_PATTERN, name):
            raise UsageError(f"--input {name}: an input's name has letters, digits, - and _")
        if (items := _items_of(given)) and _is_table(items[0]):
            tables[name] = items
            set_paths(fields, name, [])  # until they are written
        elif items:
            set_paths(fields, name, [os.path.expanduser(path) for path in items])
    request = with_options(request._replace(tables=tables), options)
    # Any other job may name its input itself, which only its plan can tell.
    if not (fields.get("input") or fields.get("inputs")) and _is_bundled(job):
        raise UsageError("no input: name files, folders or globs after the job, or with --input")
    # A manifest names its files itself. Other jobs are loaded here only if they may be an MRJob.
    is_file = request.script or request.import_root
    if re.search(r"(^|from |import )mrjob\b", _read_code(job) if is_file else job):
        from kreduce_client.mrjob_needs import with_needs

        return with_needs(request)
    return request


def with_options(request: JobRequest, options: Options) -> JobRequest:
    in_manifest = request.fields.get("filesFrom")
    apply_options(options, request.fields)
    if request.fields.get("filesFrom") != in_manifest:
        request = request._replace(has_all_files=False)
    files = {**request.files, **_name_files(as_list(options.get("files") or ()))}
    variables = {name: str(value) for name, value in (options.get("env") or {}).items()}
    for name in (name for name in variables if not name or "=" in name):
        raise UsageError(f"{name!r} cannot be the name of a variable")
    return request._replace(files=files, variables=variables, day=day_of(options))


def _is_table(given: object) -> bool:
    return hasattr(given, "__arrow_c_stream__")


def _items_of(given: object) -> list[Any]:
    """An input's paths, or its tables."""
    is_one = _is_table(given) or isinstance(given, str) or not isinstance(given, Iterable)
    items = [given] if is_one else list(cast(Iterable[Any], given))
    if all(map(_is_table, items)) or all(isinstance(each, str | os.PathLike) for each in items):
        return items
    kinds = " and ".join(sorted({type(each).__name__ for each in items}))
    raise UsageError(
        f"an input is either paths or tables with __arrow_c_stream__, and not {kinds}: make a"
        " table with a lazy frame's collect(), or with pyarrow.Table.from_pylist(rows)"
    )


def _is_bundled(job: str) -> bool:
    return job.isidentifier() and bool(find_spec(f"kreduce_apps.{job}"))


def _read_job(job: str) -> JobRequest:
    if job.endswith((".yaml", ".yml")):
        from kreduce_client.manifest import read_manifest

        return read_manifest(job)
    if not (job.endswith(".py") or os.sep in job):
        return JobRequest({"app": job})
    code, path = _read_code(job), os.path.abspath(job)
    if re.search(r"from\s*\.", code):
        from kreduce_client.imports import module_in_package

        if found := module_in_package(path, code):
            return JobRequest({"app": found[1]}, import_root=found[0])
    return JobRequest({"code": code}, path)


def _read_code(path: str) -> str:
    try:
        with tokenize.open(path) as file:
            return file.read() or "\n"
    except OSError as error:
        raise UsageError(f"cannot read the job {path}: {error.strerror}") from error
    except (SyntaxError, UnicodeDecodeError) as error:
        raise UsageError(f"the job {path} is not Python source in UTF-8: {error}") from error


def _name_files(paths: list[str]) -> dict[str, str]:
    files: dict[str, str] = {}
    for path in map(os.path.expanduser, paths):
        if not (os.path.isfile(path) or os.path.isdir(path)):
            raise UsageError(f"--file {path} is not a file or folder")
        if files.setdefault(name := os.path.basename(os.path.abspath(path)), path) != path:
            raise UsageError(f"--file {path} and {files[name]} would both be called {name}")
    return files


def refuse_own_start(path: Path) -> None:
    """Refuses a call from the top level of this very job, which each worker would make again."""
    from kreduce.program.loading import MODULE

    job = os.fspath(path)
    for frame, _ in traceback.walk_stack(sys._getframe()):
        name, file = frame.f_globals.get("__name__"), frame.f_code.co_filename
        if frame.f_code.co_name != "<module>" or name == "__main__":
            continue
        # On a cluster a job's source is in no file, so its own name leads nowhere.
        is_gone = name == MODULE and job.endswith(".py") and not os.path.exists(job)
        if job == name or os.path.realpath(job) == os.path.realpath(file) or is_gone:
            raise UsageError(
                f"{job} starts itself as a job whenever it is loaded, so each worker would start"
                ' it again: put that call under `if __name__ == "__main__":`'
            )
