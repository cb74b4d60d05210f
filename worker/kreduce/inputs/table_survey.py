"""Finds the columns and types of an input of tables, and the files that its `where` rules out.

It reads every Parquet file's footer, every CSV file's header, and the first lines of JSON files.
So job code gets the same columns from each file, whichever of them that file has.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import pyarrow as pa

from kreduce.arrow.declared import as_declared
from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.tables import Columns, common_columns, plain_batches
from kreduce.formats.interface import FileColumns, TableRequest
from kreduce.formats.source import FolderColumn, Piece, bad_input
from kreduce.inputs.hive import as_text
from kreduce.inputs.reader import Reader
from kreduce.inputs.where import columns_named, may_match, problem_with
from kreduce.model.reasons import TaskError
from kreduce.model.settings import resolve
from kreduce.model.table_options import TableOptions, TablePlan
from kreduce.model.warnings import warn
from kreduce.program.model import invalid_job
from kreduce.storage import map_concurrently

_JSON_HEADS = 4 << 20  # characters that are read of all files together
_LEAST_HEAD, _MOST_HEAD = 16 << 10, 1 << 20
_SHOWN = 30  # names of columns
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class TableSurvey:
    def __init__(
        self, reader: Reader, options: TableOptions, files: list[Piece], advance: Callable[[], None]
    ) -> None:
        self._reader = reader
        self._options = options
        self._advance = advance
        self._head = max(_LEAST_HEAD, min(_JSON_HEADS // max(1, len(files)), _MOST_HEAD))
        self._declared = {field.name: field for field in options.schema or ()}
        self._found: dict[Piece, FileColumns] = {}
        self._unread_names: dict[str, None] = {}
        self._distinct: dict[Columns, Columns] = {}
        self._folders = {file: reader.folder_columns.of(file.name) for file in files}
        self.files = files if options.where is None else self._that_may_match(files)
        self._look_at(self.files)
        self.plan = self._make_plan()

    def decoded_size(self, file: Piece) -> int | None:
        """The size of a file's wanted columns, judging by the largest file, if that is known."""
        return int(rows * self._row_size) if (rows := self._found[file].rows) else None

    @cached_property
    def _row_size(self) -> float:
        largest = max(self.files, key=lambda file: self._found[file].rows)
        request = TableRequest(self._options.columns, None, 1 << 20)
        read = self._reader.format_of(largest.name).table_reader(request)
        with self._reader.open(largest) as source:
            batch = next(read(source)).values[0]
        return float(sum(each.nbytes for each in plain_batches(batch, 1 << 20)) / len(batch))

    def _look_at(self, files: Iterable[Piece]) -> None:
        unseen = [file for file in files if file not in self._found]
        if unseen:
            place = resolve(self._reader.root, unseen[0].name)
            found = map_concurrently(place, self._look_into, unseen)
            self._found |= zip(unseen, found, strict=True)

    def _look_into(self, piece: Piece) -> FileColumns:
        self._advance()
        if not piece.size:
            return FileColumns({})
        # Which columns `where` needs is not known yet.
        wanted = self._options.columns if self._options.where is None else None
        with self._reader.open(piece, lambda error, record: None) as source:
            request = TableRequest(wanted, self._options.schema, self._head)
            found = self._reader.format_of(piece.name).columns(source, request)
        self._unread_names |= dict.fromkeys(found.names)
        # Most files have the same columns, and a copy for each would fill the memory.
        shared = {self._distinct.setdefault(c, c): place for c, place in found.columns.items()}
        return FileColumns(shared, found.rows)

    def _all_columns(self) -> dict[Columns, str]:
        """Each set of columns that a file and its folders have, and where it first shows."""
        shapes = _first_of_each(
            ((id(own), tuple((c.name, c.is_integer) for c in self._folders[file])), (own, place))
            for file, found in self._found.items()
            for own, place in found.columns.items()
        )
        places: dict[Columns, str] = {}
        for (_, folders), (own, place) in shapes.items():
            more = [
                (name, pa.int64() if is_integer else pa.string())
                for name, is_integer in folders
                if name not in own.dtype.names
            ]
            places.setdefault(own._replace(dtype=pa.struct([*own.dtype, *more])), place)
        return places

    def _dtype(self, names: Collection[str] | None = None) -> Any:
        """The columns of the files seen so far. Those that are not among `names` need not agree."""

        def known(columns: Columns) -> Columns:
            fields = [
                (f.name, pa.null()) if f.name in self._declared else f
                for f in columns.dtype
                if names is None or f.name in names
            ]
            return columns._replace(dtype=pa.struct(fields))

        places = ((known(columns), place) for columns, place in self._all_columns().items())
        found = _common_dtype(_first_of_each(places))
        return pa.struct(list(({f.name: f for f in found} | self._declared).values()))

    def _dtype_for_where(self) -> Any:
        def dtype_of(names: list[str]) -> Any:
            return pa.struct([field for field in self._dtype(names) if field.name in names])

        names = {name for each in self._all_columns() for name in each.dtype.names}
        return columns_named(self._options.where, {*names, *self._declared}, dtype_of)

    def _that_may_match(self, files: list[Piece]) -> list[Piece]:
        """Files are opened only until all columns that the job names have been seen."""
        where, named = self._options.where, set(self._options.columns or ())
        if not any(self._folders.values()):
            return files
        for file in files:
            with suppress(TaskError):  # it will be met again, unless it is ruled out
                self._look_at([file])
            if self._found and len(self._found) & (len(self._found) - 1) == 0:  # 1, 2, 4, 8, ...
                dtype = self._dtype_for_where()
                if named <= set(self._dtype(named).names) and not problem_with(where, dtype):
                    break
        else:
            return files
        own = {name for columns in self._distinct for name in columns.dtype.names}
        folders = list(dict.fromkeys(tuple(columns) for columns in self._folders.values()))
        facts = [self._facts(columns, dtype, own) for columns in folders]
        matching = {folders[index] for index in may_match(where, dtype, facts)}
        return [file for file in files if tuple(self._folders[file]) in matching]

    def _facts(self, folders: Iterable[FolderColumn], dtype: Any, own: set[str]) -> dict[str, Any]:
        """A file's own column wins over its folder's, whose name then tells nothing."""
        facts = {}
        for name, value, _ in (as_text(c) if c.name in self._declared else c for c in folders):
            if name in dtype.names and name not in own:
                with suppress(MisfitError):  # the file's task will report it
                    facts[name] = as_declared(pa.array([value]), dtype[name].type)[0]
        return facts

    def _make_plan(self) -> TablePlan:
        columns, where = self._options.columns, self._options.where
        seen = list(dict.fromkeys(n for each in self._all_columns() for n in each.dtype.names))
        shown = list(dict.fromkeys(seen) | self._unread_names)
        has = f"it has {', '.join(shown[:_SHOWN])}{', ...' * (len(shown) > _SHOWN)}"
        late = "if it comes late in JSON or not in every run, give it a type in `schema`"
        needed: list[str] = []
        if not seen:  # there is no row to read, and nothing to check the job against
            fields = [self._declared.get(n) or (n, pa.null()) for n in columns or self._declared]
            return TablePlan(pa.schema(fields).serialize().to_pybytes(), [])
        if where is not None:
            dtype = self._dtype_for_where()
            if problem := problem_with(where, dtype):
                hint = "CSV cells and folder names are strings until `schema` gives their type"
                hint = f"{has}; {late}" if "No match" in problem else hint
                raise invalid_job(f"`where` cannot be applied ({problem}): {hint}")
            needed = dtype.names
        for name in (name for name in columns or () if name not in (*seen, *self._declared)):
            raise invalid_job(f"no file has the column {name!r}: {has}; {late}")
        for name in (name for name in self._declared if name not in shown):
            warn("declared column", f"the plan saw no column {name!r} of `schema`: {has}")
        names = None if columns is None else list(dict.fromkeys([*columns, *needed]))
        dtype = self._dtype(names)
        known = {field.name: field for field in dtype}  # not those that only empty files have
        fields = [known.get(name, (name, pa.null())) for name in names or known]
        return TablePlan(pa.schema(fields).serialize().to_pybytes(), needed)


def _common_dtype(places: dict[Columns, str]) -> Any:
    """If there is none, the error names the first place that does not fit those before it."""
    each = list(places)

    def misfit_up_to(last: int) -> MisfitError | None:
        try:
            common_columns(each[: last + 1])
        except MisfitError as error:
            return error
        return None

    with suppress(MisfitError):
        return common_columns(each).dtype
    first = bisect_left(range(len(each) - 1), True, key=lambda last: bool(misfit_up_to(last)))
    problem = f"the rows from here on do not fit those before ({misfit_up_to(first)})"
    way_out = "give the Input a `schema` with a type for it, or leave it out of `columns`"
    raise bad_input(places[each[first]], f"{problem}: {way_out}")


def _first_of_each(pairs: Iterable[tuple[_Key, _Value]]) -> dict[_Key, _Value]:
    firsts: dict[_Key, _Value] = {}
    for key, value in pairs:
        firsts.setdefault(key, value)
    return firsts
