"""A job as the planner and the tasks see it, whatever it was written as."""

import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from inspect import isasyncgenfunction, iscoroutinefunction
from typing import Any, Literal, NamedTuple

from kreduce.formats import format_named
from kreduce.model.formats import (
    DEFAULT_INPUT,
    DEFAULT_OUTPUT,
    TABLE_INPUT,
    TABLE_OUTPUT,
    InputFormat,
    OutputFormat,
)
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.spec import Compression, StepSpec
from kreduce.model.table_options import TableOptions

Function = Callable[..., Any]
Engine = Literal["duckdb", "polars"]
Code = Function | str  # a function, or a command


class Records(Enum):
    """What a step takes and gives. `tasks/kinds.py` has all that differs when it runs."""

    PAIRS = DEFAULT_OUTPUT, 0
    TABLES = TABLE_OUTPUT, 1

    def __init__(self, default_format: str, extra_partitions: int) -> None:
        self.default_format = default_format
        self.extra_partitions = extra_partitions  # at the end of its files, as for their columns


@dataclass(frozen=True, eq=False)
class Given:
    """An Input's own items or paths: an iterable, or a function that gives one."""

    value: Any


@dataclass(frozen=True)
class Input:
    """An input as one step reads it. Equal ones are listed and split once."""

    name: str = ""  # "" is spec.input
    format: InputFormat | None = None
    splitter: Function | None = field(default=None, hash=False)
    options: TableOptions | None = None
    as_tables: bool = False  # for a TableStep or as side data, and so not row by row
    is_side: bool = False
    described: str = field(default="the input", compare=False)  # for messages
    paths: Given | None = None
    items: Given | None = None

    def has_records_of(self, other: "Input") -> bool:
        """Whether both are ways to read the same files or items."""
        return (self.name, self.paths, self.items) == (other.name, other.paths, other.items)

    def parses_all_of(self, other: "Input") -> bool:
        """Whether it meets every broken row that another Input of the same files meets."""
        skips_some = self.options is not None and self.options.where is not None
        return self._parser == other._parser and (not skips_some or self.options == other.options)

    def converts_like(self, other: "Input") -> bool:
        return replace(self, is_side=other.is_side) == other

    @property
    def _parser(self) -> object:
        default = TABLE_INPUT if self.as_tables or self.options else DEFAULT_INPUT
        format = format_named(self.format or default)
        return self.splitter or format.is_table or format.name


class Source(NamedTuple):
    origin: "Input | Step"
    tag: str | None = None

    @property
    def records(self) -> Records:
        return self.origin.records if isinstance(self.origin, Step) else Records.PAIRS


@dataclass(eq=False)
class Step:
    name: str
    sources: list[Source]  # of a repeated step, the first is what its first round reads
    mappers: list[Function | None]  # one for each source
    map_task: Function | None = None
    reducer: Function | None = None
    combiner: Function | None = None
    partitioner: Function | None = None
    total_order: bool = False
    sort_values: bool | Function = False
    side: dict[str, Source] = field(default_factory=dict)
    reducers: int = 0  # in place of the job's
    rounds: int = 0  # a Repeat's at_most; 0 for a plain step
    until: Function | None = None
    written_as: list[object] = field(default_factory=list)  # the job's object, and its inner step
    described: str = ""  # for messages: its name and line. Empty for a job's only step
    records: Records = Records.PAIRS
    by: list[list[str]] | None = None  # its key columns in each source
    batch_rows: int = 0
    engine: Engine | None = None
    divisible: int | None = None  # the index of that source
    asks: StepSpec = field(default_factory=StepSpec)
    retries: int = 0
    # For front ends, in place of reducer and combiner: they get all of a task's (key, values).
    reduce_task: Function | None = None
    combine_task: Function | None = None
    # For front ends: the job's functions and commands behind the hooks, by role, and all else
    # that the hooks go by. The cache needs to know them.
    user_code: dict[str, list[Function | str]] = field(default_factory=dict)
    properties: dict[str, str] = field(default_factory=dict)

    @property
    def reduces(self) -> bool:
        parts = self.reducer, self.reduce_task, self.by
        return self.total_order or any(part is not None for part in parts)

    @property
    def side_input(self) -> Input | None:
        """The input that this step only carries to another's `side`, if that is its job."""
        origin = self.sources[0].origin
        return origin if isinstance(origin, Input) and origin.is_side else None

    def code_by_role(self) -> dict[str, list[Code]]:
        own: dict[str, list[Function | bool | None]] = {
            "mapper": [*self.mappers],
            "map_task": [self.map_task],
            "combiner": [self.combiner],
            "partitioner": [self.partitioner],
            "reducer": [self.reducer],
            "sort_values": [self.sort_values],
            "until": [self.until],
        }
        return {
            role: [*(each for each in given if callable(each)), *self.user_code.get(role, ())]
            for role, given in own.items()
        }

    def source_steps(self) -> list["Step"]:
        """The steps among its sources, each once."""
        origins = (source.origin for source in self.sources)
        return list(dict.fromkeys(origin for origin in origins if isinstance(origin, Step)))

    def earlier_steps(self) -> Iterator["Step"]:
        """The steps that it reads directly, as a source or as side data."""
        origins = (source.origin for source in (*self.sources, *self.side.values()))
        return (origin for origin in origins if isinstance(origin, Step))

    def ancestors(self) -> set["Step"]:
        found: set[Step] = set()
        unseen = [self]
        while unseen:
            new = set(unseen.pop().earlier_steps()) - found
            found |= new
            unseen += new
        return found


@dataclass(eq=False)
class Output:
    source: Source
    name: str = ""  # "" is the output folder itself
    format: OutputFormat | None = None
    compression: Compression | None = None
    schema: Any = None
    partition_by: list[str] = field(default_factory=list)
    described: str = "the output"
    max_size: int = 0
    writer: Function | None = None
    extension: str = ""


@dataclass(eq=False)
class Program:
    """Outputs and side data read steps, never inputs, and no output reads a repeated step."""

    steps: list[Step]  # each after those that it reads
    outputs: list[Output]
    is_chain: bool = (
        True  # a job of `steps`, in which each has a map stage, and a number for a name
    )
    begin_task: Function | None = None  # for front ends: gets each TaskContext before it runs
    # For front ends: the job's methods, as CLASS.NAME, that they call only as a step's functions.
    plain_methods: Collection[str] = ()

    @property
    def inputs(self) -> list[Input]:
        origins = (source.origin for step in self.steps for source in step.sources)
        return list(dict.fromkeys(origin for origin in origins if isinstance(origin, Input)))

    def code_by_role(self) -> dict[str, list[Code]]:
        roles: dict[str, list[Code]] = {"splitter": [i.splitter for i in self.inputs if i.splitter]}
        own = (given.value for i in self.inputs for given in (i.items, i.paths) if given)
        roles["items and paths"] = list(filter(callable, own))  # no stage calls these
        roles["writer"] = [output.writer for output in self.outputs if output.writer]
        for step in self.steps:
            for role, given in step.code_by_role().items():
                roles.setdefault(role, []).extend(given)
        return roles

    @cached_property
    def shape(self) -> int:
        """A checksum of the names and the order. The plan refers to the job's parts by position."""

        def show(source: Source) -> tuple[str, str | None]:
            return source.origin.name, source.tag

        steps = [
            (step.name, [*map(show, step.sources)], sorted(step.side), step.described)
            for step in self.steps
        ]
        outputs = [(output.name, show(output.source)) for output in self.outputs]
        return zlib.crc32(ascii((steps, outputs)).encode())

    @cached_property
    def step_of(self) -> dict[object, Step]:
        """Steps by the job's own objects, for `step.counters`. One that runs twice is left out.

        A repeated step stands for its Repeat, unless it also runs by itself.
        """
        found: dict[object, Step] = {}
        for position in (1, 0):
            uses = [(step.written_as[position], step) for step in self.steps if step.written_as]
            counts = Counter(written for written, _ in uses)
            found |= {written: step for written, step in uses if counts[written] == 1}
        return found


def is_async(function: object) -> bool:
    candidates = function, type(function).__call__
    return any(iscoroutinefunction(each) or isasyncgenfunction(each) for each in candidates)


def invalid_job(message: str) -> TaskError:
    return TaskError(Reason.INVALID_JOB, message)
