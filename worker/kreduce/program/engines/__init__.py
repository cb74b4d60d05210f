"""DuckDB and Polars as the `engine` of a TableStep, whose functions then get lazy frames."""

from collections.abc import Sequence
from functools import partial, update_wrapper
from importlib import import_module
from inspect import isroutine, signature
from typing import Any, NamedTuple, Protocol, cast

from kreduce.arrow.misfit import MisfitError
from kreduce.core import PairError
from kreduce.model.extras import require
from kreduce.program.engines.conditions import Condition
from kreduce.program.model import Engine, Function, Program, is_async


class Run(NamedTuple):
    """Local Parquet files that have one schema, or some rows of one file."""

    paths: list[str]
    layout: str  # equal for files with equal columns
    rows: range | None  # None is all


class Scan(NamedTuple):
    """Rows that an engine reads by itself. It stands wherever a function would get a table."""

    frame: Any
    rows: int


class Library(Protocol):
    """The modules `on_duckdb` and `on_polars` each have these functions."""

    def prepare(self, memory: int) -> None:
        """Sets the engine up, for a process that may hold so much."""

    def hidden(self, names: Sequence[str]) -> list[str]:
        """Those of a function's arguments for whose name SQL would find another table."""

    def from_table(self, table: Any) -> Any:
        """The lazy frame of a pyarrow.Table."""

    def scan(
        self, runs: Sequence[Run], schema: Any, where: Condition | None, names: list[str]
    ) -> Any:
        """The columns `names`, as a lazy frame. `schema` also has those that only `where` needs.

        None if the engine would give a column another type than it does for an Arrow table.
        """

    def count(self, frame: Any) -> int: ...


def library_of(engine: Engine) -> Library:
    require(engine, f"engine={engine!r}")
    return cast(Library, import_module(f"{__name__}.on_{engine}"))


def bind_engines(program: Program, memory: int) -> None:
    """Makes the functions of steps with an engine take tables and scans, as all others do."""
    for step in program.steps:
        if engine := step.engine:
            bind = partial(_bound, engine, memory)
            step.mappers = list(map(bind, step.mappers))
            step.reducer, step.combiner = bind(step.reducer), bind(step.combiner)


class _OnEngine(partial[Any]):
    """It is a `partial`, through which Python sees whether a function is `async`."""

    engine: Engine
    memory: int

    def __call__(self, /, *tables: Any, **_: Any) -> Any:
        library = library_of(self.engine)
        library.prepare(self.memory)
        for name in library.hidden(list(signature(self.func).parameters)[: len(tables)]):
            raise PairError(
                f"a table or view {name!r} that an earlier call made hides the argument of that"
                " name from SQL: give one of them another name"
            )
        frames = (t.frame if isinstance(t, Scan) else _frame_of(library, t) for t in tables)
        return super().__call__(*frames)


def _bound(engine: Engine, memory: int, function: Function | None) -> Function | None:
    if function is None or isinstance(function, _OnEngine):
        return function
    is_object = is_async(function) and not (isroutine(function) or isinstance(function, partial))
    bound = _OnEngine(cast(Any, function).__call__ if is_object else function)
    bound.engine, bound.memory = engine, memory
    return update_wrapper(bound, function, updated=())


def _frame_of(library: Library, table: Any) -> Any:
    try:
        return library.from_table(table)
    except MisfitError:
        for field in table.schema:  # to name the one that fails
            try:
                library.from_table(table.select([field.name]))
            except MisfitError as error:
                raise PairError(
                    f"the engine cannot hold the column {field.name!r}, of the type {field.type}"
                    f" ({error.problem:.200}): leave it out, or cast it in a step with no engine"
                ) from None
        raise
