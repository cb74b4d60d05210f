"""A job as its user asks for it, before it is run or sent, and how its fields are set by path."""

import datetime
import os
from collections.abc import Mapping, Sequence
from types import NoneType
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

import msgspec

from kreduce.model.paths import check_paths, without_query
from kreduce.model.spec import Spec
from kreduce_client.errors import UsageError
from kreduce_client.options import FIELDS, Options, Table
from kreduce_client.requirements_file import read_requirements

Fields = dict[str, Any]


class JobRequest(NamedTuple):
    fields: Fields  # the spec, as in a manifest
    script: str | None = None  # the file that its `code` came from
    files: Mapping[str, bytes | str] = {}  # name in the working folder -> content, or path
    variables: Mapping[str, str] = {}
    import_root: str | None = None  # the folder above the package of its `app`
    metadata: Fields = {}  # a manifest's  # noqa: RUF012
    has_all_files: bool = True  # if not, `filesFrom` names a ConfigMap that is not at hand
    day: datetime.date = datetime.date.min  # for `{{date}}`, which `fields` still have
    tables: Mapping[str, Sequence[Table]] = {}  # by the name of the input that they are


def apply_options(options: Options, fields: Fields) -> None:
    paths = {name: field.path for name, field in FIELDS.items()}
    paths |= {"memory": "resources.limits.memory", "args": "args"}
    for name, value in options.items():
        for path in _meant_by(paths[name], fields) if name in paths and value is not None else ():
            set_field(fields, path, os.fspath(value) if isinstance(value, os.PathLike) else value)
    if lines := options.get("requirements"):
        if isinstance(lines, str | os.PathLike):
            lines = list(read_requirements(os.fspath(lines)))
        fields["requirements"] = [*fields.get("requirements", ()), *lines]
    for name, value in (options.get("params") or {}).items():
        set_field(fields, f"params.{name}", str(value))
    for path, value in (options.get("set") or {}).items():
        set_field(fields, path, value)


def _meant_by(path: str, fields: Fields) -> list[str]:
    """A flag such as --encoding holds for every input. For one alone there is --set."""
    group, _, name = path.partition(".")
    if group != "input" or not isinstance(named := fields.get("inputs"), dict):
        return [path]
    return [path] * ("input" in fields) + [f"inputs.{each}.{name}" for each in named]


def set_field(fields: Fields, path: str, value: object) -> None:
    *parents, name = _locate(path)[0]
    for parent in parents:
        fields = fields.setdefault(parent, {})
        if not isinstance(fields, dict):
            raise UsageError(f"cannot set {path}: {parent} has no fields")
    fields[name] = value


def set_paths(fields: Fields, input: str, paths: list[str]) -> None:
    set_field(fields, f"inputs.{input}.paths" if input else "input.paths", paths)


def holds_text(path: str) -> bool:
    return _locate(path)[1]


def _locate(path: str) -> tuple[list[str], bool]:
    """The names along a field's path, and whether it holds text. A map's keys may have dots."""
    names = path.removeprefix("spec.").split(".")
    kind: object = Spec
    for depth, name in enumerate(names):
        if kind == dict[str, str]:
            return [*names[:depth], ".".join(names[depth:])], True
        if get_origin(kind) is dict:
            kind = get_args(kind)[1]
            continue
        if not (isinstance(kind, type) and issubclass(kind, msgspec.Struct)):
            return names, False
        declared = dict(zip(kind.__struct_encode_fields__, kind.__struct_fields__, strict=True))
        kind = get_type_hints(kind).get(declared.get(name, ""))
        if get_args(kind)[1:] == (NoneType,):
            kind = get_args(kind)[0]
    return names, kind is str


def to_spec(fields: Fields) -> Spec:
    try:
        spec = msgspec.convert(fields, Spec)
        msgspec.json.encode(spec)
        check_paths(spec)
    except msgspec.ValidationError as error:
        raise UsageError(f"invalid job: {str(error).replace('`$', '`spec')}") from error
    except UnicodeEncodeError as error:
        raise UsageError(f"the argument {without_query(error.object)!r} is not UTF-8") from error
    except ValueError as error:
        raise UsageError(str(error)) from error
    return spec
