"""Tables of pandas, Polars and DuckDB, whose way to Arrow would change some values in silence."""

import re
import sys
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.arrow.frames import is_frame, is_named_series
from kreduce.arrow.misfit import InField, MisfitError
from kreduce.arrow.nesting import children_of, fields_of
from kreduce.core import PairError
from kreduce.model.activity import Activity
from kreduce.program.open_results import OpenResult

ACTIVITY = Activity.JOB_CODE  # a query runs as its result is read
# Arrow would get them without their zone, or as the bytes in which DuckDB holds them.
_DUCKDB_ONLY = {"time with time zone", "bit", "bignum", "variant"}
_DUCKDB_NESTED = {"list", "array", "struct", "map", "union"}
_STREAMED_ROWS = 16_384
_MOST_DIGITS = 38


def is_lazy(value: object) -> bool:
    """Whether it is a query, which runs only as it is read."""
    polars, duckdb = sys.modules.get("polars"), sys.modules.get("duckdb")
    is_frame = polars and isinstance(value, polars.LazyFrame)
    return bool(is_frame or (duckdb and isinstance(value, duckdb.DuckDBPyRelation)))


def read_foreign(table: Any) -> tuple[Any, Iterator[Any]]:
    """The schema and the batches of a LazyFrame, or of any Arrow stream. Raises MisfitError."""
    polars, duckdb, huge = sys.modules.get("polars"), sys.modules.get("duckdb"), {}
    if is_named_series(table):  # as a `groupby` gives, with its keys in the index
        table = table.to_frame()
    if is_frame(table):
        table = _from_pandas(_with_index_as_columns(table))
    elif polars and isinstance(table, polars.DataFrame):
        table = _without_polars_types(table, polars)
    elif polars and isinstance(table, polars.LazyFrame):
        schema, _ = read_foreign(polars.DataFrame(schema=table.collect_schema()))
        frames = table.collect_batches(chunk_size=_STREAMED_ROWS, lazy=True, engine="streaming")
        return schema, (batch for frame in frames for batch in read_foreign(frame)[1])
    elif duckdb and isinstance(table, duckdb.DuckDBPyRelation):
        huge = _huge_columns(table)
        # It would give a million rows at once. Before version 2, a query may end this reader early.
        if int(duckdb.__version__.partition(".")[0]) >= 2:
            reader = table.to_arrow_reader(_STREAMED_ROWS)
            return reader.schema, (_with_digits_checked(b, huge) for b in OpenResult(reader))
    try:
        reader = pa.RecordBatchReader.from_stream(table)
    except pa.ArrowInvalid as error:
        if "non-struct" not in str(error):
            raise
        raise PairError("got a single column, which is no table: make a frame of it") from None
    batches = OpenResult(reader) if duckdb else reader  # job code may have made it of a relation
    return reader.schema, (_with_digits_checked(batch, huge) for batch in batches)


def _with_index_as_columns(frame: Any) -> Any:
    """pyarrow would lose keys that are evenly spaced, and keep row numbers as a column."""
    levels = [name for name in frame.index.names if name is not None]
    for name in [name for name in levels if name in frame.columns]:
        index = frame.index.get_level_values(name).to_series(index=frame.index)
        if not index.equals(frame[name]):
            raise PairError(f"a frame has an index and a column named {name!r}: rename the column")
        frame = frame.drop(columns=name)
    return frame.reset_index(drop=not levels and frame.index.dtype.kind == "i")


def _from_pandas(frame: Any) -> Any:
    try:
        return pa.table(frame)
    except (pa.ArrowException, TypeError, OverflowError):
        for name, column in frame.items():  # to name the one that fails
            with InField(str(name)):
                pa.array(column)
        raise


def _without_polars_types(frame: Any, polars: Any) -> Any:
    for name, dtype in frame.schema.items():
        with InField(name):
            if dtype == polars.Object:
                raise MisfitError("Python's objects are no values of a column: convert them")
            if re.fullmatch("U?Int128", str(dtype)):
                if max(frame[name].max() or 0, -(frame[name].min() or 0)) >= 10**_MOST_DIGITS:
                    raise MisfitError(f"a value has over {_MOST_DIGITS} digits: cast it to text")
                frame = frame.cast({name: polars.Decimal(_MOST_DIGITS, 0)})
            elif re.search(r"Int128[,)}]", str(dtype)):
                raise MisfitError("Arrow has no integers of 128 bits: cast them to Decimal")
    return frame


def _huge_columns(relation: Any) -> dict[int, bool]:
    """By position: the columns with integers of 128 bits, and whether those are unsigned."""
    huge = {}
    for at, (name, dtype) in enumerate(zip(relation.columns, relation.types, strict=True)):
        kinds = set(_duckdb_kinds(dtype))
        for kind in kinds & _DUCKDB_ONLY:
            with InField(name):
                raise MisfitError(f"Arrow has no {kind.upper()}: cast it to VARCHAR or JSON")
        if kinds & {"hugeint", "uhugeint"}:
            huge[at] = "uhugeint" in kinds
    return huge


def _duckdb_kinds(dtype: Any) -> Iterator[str]:
    yield dtype.id
    for _, child in dtype.children if dtype.id in _DUCKDB_NESTED else ():
        if hasattr(child, "id"):  # and is not an array's size
            yield from _duckdb_kinds(child)


def _with_digits_checked(batch: Any, huge: dict[int, bool]) -> Any:
    """DuckDB passes them off as decimals of 38 digits, which the largest overflow."""

    def check(array: Any, is_unsigned: bool) -> None:
        for child in children_of(array) if fields_of(array.type) else ():
            check(child, is_unsigned)
        if array.type == pa.decimal128(_MOST_DIGITS, 0) and array.null_count < len(array):
            least, most = (int(str(each.cast(pa.string()))) for each in pc.min_max(array).values())
            if max(most, -least) >= 10**_MOST_DIGITS or (is_unsigned and least < 0):
                raise MisfitError(f"a value has over {_MOST_DIGITS} digits: cast it to VARCHAR")

    for at, is_unsigned in huge.items():
        with InField(batch.schema.names[at]):
            check(batch.column(at), is_unsigned)
    return batch
