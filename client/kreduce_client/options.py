"""The keyword arguments of `run` and `submit`. Each is the command's flag of that name."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, get_args

from kreduce.model.spec import InputSpec, Model, Option, OutputSpec, Spec
from kreduce_client.errors import UsageError

Path = str | os.PathLike[str]
Paths = Path | Sequence[Path]
Options = Mapping[str, Any]


class Table(Protocol):
    """A table in memory, of pyarrow, pandas, Polars, DuckDB or any other library."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Input = Paths | Table | Sequence[Table]
Inputs = Input | Mapping[str, Input]  # the name "" is the job's plain input


class Field(NamedTuple):
    """A field of the spec that is marked as an Option."""

    path: str  # in a manifest
    type: Any
    doc: str
    metavar: str


def _fields(model: type[Model], group: str = "") -> Iterator[tuple[str, Field]]:
    for name, spelled in zip(model.__struct_fields__, model.__struct_encode_fields__, strict=True):
        kind, *notes = get_args(model.__annotations__[name])
        if isinstance(option := notes[-1], Option):
            field = Field(group + spelled, kind, notes[-2].description, option.metavar)
            yield option.name or name, field


FIELDS = dict([*_fields(OutputSpec, "output."), *_fields(InputSpec, "input."), *_fields(Spec)])
# docs/python.md explains those that are more than one field's value.
JOB_OPTIONS = {*FIELDS, "memory", "requirements", "params", "env", "files", "args", "set"}
JOB_OPTIONS |= {"date", "time_zone"}
CLUSTER_OPTIONS = {"namespace", "context", "kubeconfig"}
SUBMIT_OPTIONS = JOB_OPTIONS | CLUSTER_OPTIONS
SUBMIT_OPTIONS |= {"name", "image", "secret", "cpu", "gpu", "replace", "skip_syntax_check"}


def check_names(given: Options, known: set[str], function: str) -> None:
    for name in given.keys() - known:
        raise UsageError(f"{function}() has no option {name}: it has {', '.join(sorted(known))}")


def as_list(paths: Paths) -> list[str]:
    if isinstance(paths, str | os.PathLike):
        return [os.fspath(paths)]
    return [os.fspath(path) for path in paths]
