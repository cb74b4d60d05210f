"""Finds the columns and types of an input of tables, and the files that its `where` rules out.

It reads every Parquet file's footer, every CSV file's header, and the first lines of JSON files.
So job code gets the same columns from each file, whichever of them that file has.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property, reduce
from typing import Any, TypeVar

import pyarrow as pa

from kreduce.arrow.folder_types import parse, type_named
from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.names import common_names, recased
from kreduce.arrow.tables import Columns, common_columns, plain_batches
from kreduce.arrow.widening import widened
from kreduce.formats.interface import FileColumns, LookInto, TableRequest
from kreduce.formats.source import FolderColumn, Piece, Source, bad_input
from kreduce.inputs.damage import MOST_SURVEYED
from kreduce.inputs.hive import as_text
from kreduce.inputs.reader import Reader
from kreduce.inputs.where import (
    columns_named,
    comparable,
    compared_as,
    lacks_zone,
    may_match,
    problem_with,
    ranks_categories,
)
from kreduce.model.reasons import TaskError
from kreduce.model.table_options import TableOptions, TablePlan
from kreduce.program.model import invalid_job

_JSON_HEADS = 4 << 20  # characters that are read of all files together
_LEAST_HEAD = 16 << 10
_SHOWN = 30  # names of columns
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class TableSurvey:
    def __init__(
        self, reader: Reader, options: TableOptions, files: list[Piece], look_into: LookInto
    ) -> None:
        self._reader = reader
        self._options = options
        self._look_into = look_into
        self._head = max(_LEAST_HEAD, min(_JSON_HEADS // max(1, len(files)), MOST_SURVEYED))
        self._declared = {field.name: field for field in options.schema or ()}
        self._found: dict[Piece, FileColumns] = {}
        self._unread_names: dict[str, None] = {}
        self._has_json = False  # or another format whose files do not tell their columns
        self._distinct: dict[Columns, Columns] = {}
        self._folders = {file: reader.folders_of(file) for file in files}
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
        read = self._reader.format_of(largest).table_reader(request)
        with suppress(TaskError), self._reader.open(largest) as source:  # its task will tell
            for batch in (batch.values[0] for batch in read(source) if len(batch.values[0])):
                return float(
                    sum(part.nbytes for part in plain_batches(batch, 1 << 20)) / len(batch)
                )
        return 0.0

    def _look_at(self, files: Iterable[Piece]) -> None:
        unseen = [file for file in files if file not in self._found]
        self._found |= zip(unseen, self._look_into(unseen, self._columns_in), strict=True)

    def _columns_in(self, source: Source) -> FileColumns:
        if not source.piece.size:
            return FileColumns({})
        # Which columns `where` needs is not known yet.
        wanted = self._options.columns if self._options.where is None else None
        request = TableRequest(wanted, self._options.schema, self._head)
        format = self._reader.format_of(source.piece)
        found = format.columns(source, request)
        if not format.tells_its_columns:
            self._has_json = True
        self._unread_names |= dict.fromkeys(found.names)
        # Most files have the same columns, and a copy for each would fill the memory.
        shared = {self._distinct.setdefault(c, c): place for c, place in found.columns.items()}
        return found._replace(columns=shared, names=())

    def _all_columns(self) -> dict[Columns, str]:
        """Each set of columns that a file and its folders have, and where it first shows."""
        shapes = _first_of_each(
            ((id(own), tuple((c.name, c.type) for c in self._folders[file])), (own, place))
            for file, found in self._found.items()
            for own, place in found.columns.items()
        )
        places: dict[Columns, str] = {}
        for (_, folders), (own, place) in shapes.items():
            names = recased(own.dtype.names, [name for name, _ in folders])
            more = [(name, type_named(type)) for name, type in folders if name not in names]
            places.setdefault(own._replace(dtype=pa.struct([*own.dtype, *more])), place)
        for logged in self._reader.logged_format.all_columns() if self._reader.logs else ():
            places.setdefault(logged, "a table with no files")
        asked = [*(self._options.columns or ()), *self._declared]
        known = common_names([asked, *(each.dtype.names for each in places)])
        return _first_of_each((_recased(each, known), place) for each, place in places.items())

    def _dtype(self, names: Collection[str] | None = None) -> Any:
        """The columns of the files seen so far. Those that are not among `names` need not agree."""

        everything = self._all_columns()
        settled = self._maps_of_json(everything, names) | self._declared

        def known(columns: Columns) -> Columns:
            fields = [
                (f.name, pa.null()) if f.name in settled else f
                for f in columns.dtype
                if names is None or f.name in names
            ]
            return columns._replace(dtype=pa.struct(fields))

        places = ((known(columns), place) for columns, place in everything.items())
        found = _common_dtype(_first_of_each(places))
        return pa.struct(list(({f.name: f for f in found} | settled).values()))

    def _maps_of_json(
        self, each: Iterable[Columns], names: Collection[str] | None
    ) -> dict[str, Any]:
        """An object that is wide in one file is a map in all."""
        dtypes = (columns.dtype for columns in each if self._has_json)
        fields = (f for f in reduce(widened, dtypes, pa.struct([])) if "map<" in str(f.type))
        return {field.name: field for field in fields if names is None or field.name in names}

    def _dtype_for_where(self) -> Any:
        def dtype_of(names: list[str]) -> Any:
            return pa.struct([field for field in self._dtype(names) if field.name in names])

        names = {name for each in self._all_columns() for name in each.dtype.names}
        dtype = columns_named(self._options.where, {*names, *self._declared}, dtype_of)
        for field in (field for field in dtype if ranks_categories(self._options.where, field)):
            problem = f"would compare the ordered categories of {field.name!r} as text"
            raise invalid_job(f"`where` {problem}: list those that you want with isin")
        for field in (field for field in dtype if lacks_zone(self._options.where, field)):
            raise invalid_job(
                f"`where` compares {field.name!r} with a date or time that has no zone: "
                f"give it a datetime with a tzinfo, such as the column's {field.type.tz}"
            )
        texts: dict[str, set[str]] = {}
        only_in_folders = set(dtype.names) - self._own_names() - self._declared.keys()
        for name, text, type, _ in {c for columns in self._folders.values() for c in columns}:
            if name in only_in_folders and type == "string" and text is not None:
                texts.setdefault(name, set()).add(text)
        return comparable(self._options.where, dtype, texts)

    def _own_names(self) -> set[str]:
        """Those of the files' own columns, also in their folders' letter case."""
        folders = {column.name for columns in self._folders.values() for column in columns}
        return {name for each in self._distinct for name in recased(each.dtype.names, folders)}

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
        own = self._own_names()
        folders = list(dict.fromkeys(tuple(columns) for columns in self._folders.values()))
        facts = [self._facts(columns, dtype, own) for columns in folders]
        matching = {folders[index] for index in may_match(where, dtype, facts)}
        return [file for file in files if tuple(self._folders[file]) in matching]

    def _facts(self, folders: Iterable[FolderColumn], dtype: Any, own: set[str]) -> dict[str, Any]:
        """A file's own column wins over its folder's, whose name then tells nothing."""
        facts = {}
        for name, text, type, _ in (as_text(c) if c.name in self._declared else c for c in folders):
            if name in dtype.names and name not in own:
                with suppress(MisfitError):  # the file's task will report it
                    facts[name] = compared_as(parse(text, type), dtype[name].type)[0]
        return facts

    def _make_plan(self) -> TablePlan:
        columns, where = self._options.columns, self._options.where
        seen = list(dict.fromkeys(n for each in self._all_columns() for n in each.dtype.names))
        shown = list(dict.fromkeys(seen) | self._unread_names)
        has = f"it has {', '.join(shown[:_SHOWN])}{', ...' * (len(shown) > _SHOWN)}"
        late = "if it comes late in JSON or not in every run, give it a type in `schema`"
        compared = pa.struct([])
        if not seen:  # there is no row to read, and nothing to check the job against
            fields = [self._declared.get(n) or (n, pa.null()) for n in columns or self._declared]
            return TablePlan(pa.schema(fields).serialize().to_pybytes(), [])
        if where is not None:
            compared = self._dtype_for_where()
            if problem := problem_with(where, compared):
                hint = "compare each column with a value of its own type"
                if pa.string() in (field.type for field in compared):
                    hint = "CSV cells are strings until `schema` gives their type"
                hint = f"{has}; {late}" if "No match" in problem else hint
                raise invalid_job(f"`where` cannot be applied ({problem}): {hint}")
        for name in (name for name in columns or () if name not in (*seen, *self._declared)):
            raise invalid_job(f"no file has the column {name!r}: {has}; {late}")
        is_partial = any(found.is_partial for found in self._found.values())
        if not is_partial:  # or else a field of JSON may come late
            self._check_declared(shown, has)
        names = None if columns is None else list(dict.fromkeys([*columns, *compared.names]))
        self._check_readable(names)
        known = {field.name: field for field in self._dtype(names)}  # not those of empty files
        fields = [known.get(name, (name, pa.null())) for name in names or known]
        is_all_declared = names is not None and set(names) <= self._declared.keys()
        # The others are compared in their own types, which the stage `survey` may still widen.
        changed = [f for f in compared if f.name in known and f.type != known[f.name].type]
        schemas = (pa.schema(each).serialize().to_pybytes() for each in (fields, changed))
        return TablePlan(
            next(schemas), compared.names, next(schemas), is_partial and not is_all_declared
        )

    def _check_declared(self, seen: list[str], has: str) -> None:
        """A field of JSON may come on other days only. So there only a near miss is refused."""
        seen = recased(seen, self._declared)
        others = [name for name in seen if name not in self._declared]
        for name in (name for name in self._declared if name not in seen):
            problem = f"no file has the column {name!r} of `schema`: {has}"
            if not self._has_json:
                raise invalid_job(f"{problem}; mend the name, or leave it out")
            for near in get_close_matches(name, others, n=1, cutoff=0.8):
                raise invalid_job(f"{problem}; if it is not {near!r} misspelt, declare that too")

    def _check_readable(self, wanted: list[str] | None) -> None:
        for file in self.files:
            problems = self._found[file].problems
            for name, problem in zip(
                recased(problems, wanted or ()), problems.values(), strict=True
            ):
                if wanted is None or name in wanted:
                    raise bad_input(file.name, problem)


def _recased(columns: Columns, known: Collection[str]) -> Columns:
    names = dict(zip(columns.dtype.names, recased(columns.dtype.names, known), strict=True))
    fields = [field.with_name(names[field.name]) for field in columns.dtype]
    all_null = frozenset(names.get(name, name) for name in columns.all_null)
    return Columns(pa.struct(fields), all_null, columns.has_rows)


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
