"""What a job's graph is written with. These only hold their arguments: the plan checks them."""

from __future__ import annotations

import sys

from kreduce.api import task_state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import (
        AsyncIterable,
        Awaitable,
        Callable,
        Iterable,
        Iterator,
        Mapping,
        Sequence,
    )
    from typing import Any, BinaryIO, TypeAlias

    Source: TypeAlias = "Input | Producer | Tag"
    Pairs: TypeAlias = "Iterable[tuple[Any, Any] | Tagged] | None"
    Mapper: TypeAlias = "Callable[[Any, Any], Pairs | Awaitable[Pairs] | AsyncIterable[Any]]"

made: list[Written] = []
"""All that the job which is being loaded has made, so that what it leaves unused can be named."""


class Written:
    """Knows where in the job it stands."""

    file: str
    line: int

    def __new__(cls, *_arguments: Any, **_options: Any) -> Any:
        self, caller = super().__new__(cls), sys._getframe(1)
        self.file, self.line = caller.f_code.co_filename, caller.f_lineno
        made.append(self)
        return self


class Input(Written):
    """The files of `spec.inputs.NAME` or, without a name, of `spec.input`.

    `paths` stand in if the job is started with none. With `items`, each is a record, whose key is
    its position. Both are a list, or a function that gives one and that only the plan calls.

    For tables: only `columns` are read, and only the rows for which `where` holds, which is a
    pyarrow.compute.Expression. `schema` gives the types of some or all columns.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        paths: Iterable[Any] | Callable[[], Iterable[Any]] | None = None,
        items: Iterable[Any] | Callable[[], Iterable[Any]] | None = None,
        splitter: Callable[[str, BinaryIO], Iterable[tuple[Any, Any]]] | None = None,
        format: str | None = None,
        columns: Sequence[str] | None = None,
        where: Any = None,
        schema: Any = None,
    ) -> None:
        self.name = name
        self.paths, self.items, self.splitter = paths, items, splitter
        self.format = format
        self.columns = columns
        self.where = where
        self.schema = schema


class Producer(Written):
    """A step of any kind. Other steps and outputs read it, or one of its tags."""

    def __init__(self, source: Source | Sequence[Source] | None, name: str | None) -> None:
        self.source = source
        self.name = name
        self.repeated_by: Repeat | None = None

    def __getitem__(self, tag: str) -> Tag:
        """What the step yields as `to(tag, ...)`."""
        if not isinstance(tag, str):
            raise TypeError(f"a tag is a str, not {tag!r}")
        return Tag(self, tag)

    @property
    def counters(self) -> Mapping[str, float]:
        """In a later step's code: this step's totals. Of a Repeat, those of all rounds."""
        return task_state.counters_of(self, self.line)


class Tag:
    def __init__(self, step: Producer, tag: str) -> None:
        self.step = step
        self.tag = tag


class Step(Producer):
    """One map and reduce. The first seven arguments mean what they do in a job's module.

    With several sources, the reducer gets the values of each as an argument of its own, and
    `mapper` may be a list. `side` names small sources that each task gets whole, in `kreduce.side`.

    `concurrency`, `rate` and `retries` are for the calls of a mapper that asks a service.
    `resources` (`cpu`, `memory` and `gpu`), `workers` and `processes` are the step's own.
    """

    def __init__(
        self,
        mapper: Mapper | Sequence[Mapper | None] | None = None,
        reducer: Callable[..., Pairs] | None = None,
        *,
        map_task: Callable[[Iterator[tuple[Any, Any]]], Pairs] | None = None,
        combiner: Callable[[Any, Any], Pairs] | None = None,
        partitioner: Callable[[Any, int], int] | None = None,
        total_order: bool = False,
        sort_values: bool | Callable[[Any], Any] = False,
        source: Source | Sequence[Source] | None = None,
        side: Mapping[str, Source] | None = None,
        reducers: int | None = None,
        name: str | None = None,
        concurrency: int | None = None,
        rate: str | None = None,
        retries: int = 0,
        resources: Mapping[str, Any] | None = None,
        workers: int | None = None,
        processes: int | None = None,
    ) -> None:
        super().__init__(source, name)
        self.mapper = mapper
        self.reducer = reducer
        self.map_task = map_task
        self.combiner = combiner
        self.partitioner = partitioner
        self.total_order = total_order
        self.sort_values = sort_values
        self.side = side
        self.reducers = reducers
        self.concurrency, self.rate, self.retries = concurrency, rate, retries
        self.resources, self.workers, self.processes = resources, workers, processes


class TableStep(Producer):
    """A step whose functions take and give whole tables.

    `mapper` gets consecutive rows, at most `batch_rows` of them. `reducer` gets a table for each
    source, which together hold all rows of some of the keys in the columns `by`.

    With `engine`, "duckdb" or "polars", the functions get a relation or a LazyFrame in place of a
    pyarrow.Table. Of the source that is `divisible`, the reducer may get part of a key's rows.
    """

    def __init__(
        self,
        mapper: Callable[[Any], Any] | Sequence[Callable[[Any], Any] | None] | None = None,
        reducer: Callable[..., Any] | None = None,
        *,
        by: str | Sequence[str] | Sequence[Sequence[str]] | None = None,
        combiner: Callable[[Any], Any] | None = None,
        total_order: bool = False,
        batch_rows: int | None = None,
        engine: str | None = None,
        divisible: Source | None = None,
        source: Source | Sequence[Source] | None = None,
        side: Mapping[str, Source] | None = None,
        reducers: int | None = None,
        name: str | None = None,
        concurrency: int | None = None,
        rate: str | None = None,
        retries: int = 0,
        resources: Mapping[str, Any] | None = None,
        workers: int | None = None,
        processes: int | None = None,
    ) -> None:
        super().__init__(source, name)
        self.mapper = mapper
        self.reducer = reducer
        self.by = by
        self.combiner = combiner
        self.total_order = total_order
        self.batch_rows = batch_rows
        self.engine, self.divisible = engine, divisible
        self.side = side
        self.reducers = reducers
        self.concurrency, self.rate, self.retries = concurrency, rate, retries
        self.resources, self.workers, self.processes = resources, workers, processes


class Repeat(Producer):
    """Runs a step on its own output, `at_most` times or until `until(counters)` holds.

    If `until` is given and never holds, the job fails. The first round reads `source`. If the
    step has sources of its own, its reducer gets their values after those of the round before.
    """

    def __init__(
        self,
        step: Step | TableStep,
        until: Callable[[Mapping[str, float]], object] | None = None,
        at_most: int = 100,
        *,
        source: Source | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(source, name)
        self.step = step
        self.until = until
        self.at_most = at_most
        if isinstance(step, Producer):
            step.repeated_by = self


class Output(Written):
    """The folder `name` in the job's output folder or, for a job's only output, that folder.

    `writer(file, pairs)` writes one part, whose name ends in `extension`, in place of a `format`.
    A part that reaches `max_size`, such as "512Mi", is closed, and the next begun.
    """

    def __init__(
        self,
        source: Source,
        name: str | None = None,
        *,
        format: str | None = None,
        compression: str | None = None,
        schema: Any = None,
        partition_by: Sequence[str] | None = None,
        max_size: int | str | None = None,
        writer: Callable[[BinaryIO, Iterator[Any]], object] | None = None,
        extension: str | None = None,
    ) -> None:
        self.source = source
        self.name = name
        self.format = format
        self.compression = compression
        self.schema = schema
        self.partition_by = partition_by
        self.max_size = max_size
        self.writer = writer
        self.extension = extension


class Tagged:
    __slots__ = ("content", "tag")

    def __init__(self, tag: str, content: tuple[Any, ...]) -> None:
        self.tag = tag
        self.content = content


def to(tag: str, *content: Any) -> Tagged:
    """Yield `to(tag, key, value)` to send the pair to `step[tag]`, or `to(tag, table)`."""
    return Tagged(tag, content)
