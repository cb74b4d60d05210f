"""An output that is a Delta table, before the job's parts are placed in it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Literal

import pyarrow as pa
from deltalake import DeltaTable

from kreduce.arrow.conform import conform
from kreduce.arrow.folder_types import parse, type_named
from kreduce.arrow.misfit import InField, MisfitError
from kreduce.arrow.to_python import values_of
from kreduce.formats import format_named
from kreduce.formats.delta.types import stored_type
from kreduce.formats.hive_names import parse_folder
from kreduce.formats.interface import PartColumns
from kreduce.formats.parquet.schema import PartSchema, beside
from kreduce.model.settings import JobSettings
from kreduce.model.work import OutputPlan
from kreduce.output import delta_rules
from kreduce.output.delta_commit import partition_text, plan_transaction, replaced_state
from kreduce.output.delta_rules import UnfitTableError
from kreduce.output.folder import LIMITED, SKIPPED, SUCCESS, list_results
from kreduce.output.old_parts import data_files
from kreduce.output.parts import has_a_mark, job_mark
from kreduce.output.receipt import Receipt
from kreduce.output.staging import TableChange
from kreduce.output.target import Target
from kreduce.storage import Entry, storage_at
from kreduce.storage.delta_log import LOG, problem_with_path


class DeltaTarget(Target):
    is_shared = True

    def __init__(
        self, settings: JobSettings, output: OutputPlan, advance: Callable[[], None]
    ) -> None:
        super().__init__(settings, output, advance)
        self._spec, self._job = settings.spec.output, f"kreduce-{settings.uid}"

    def check(self) -> None:
        if problem := problem_with_path(self.folder):
            raise self.refused(problem, "choose another path")
        if table := self._table:
            with self._refusing():
                delta_rules.check_writable(table, removes_files=not self._spec.append)
            self.check_partitioning(table.metadata().partition_columns)
        elif self._spec.keeps_old:
            self._check_holds_no_rows()

    @cached_property
    def _table(self) -> DeltaTable | None:
        with self._refusing():
            return delta_rules.table_at(self.folder)

    @cached_property
    def _old(self) -> Any:
        is_known = self._table and not delta_rules.is_placeholder(self._table)
        return delta_rules.columns_of(self._table) if self._table and is_known else pa.struct([])

    def guards_input(self, path: str) -> bool:
        """Another program may have made the table just after the plan looked for one."""
        return path.startswith(self.prefix) if self._table else path == self.prefix + LOG

    def _check_holds_no_rows(self) -> None:
        """Parts may be there for a log that another job is about to begin."""
        is_plain = storage_at(self.folder).is_file(f"{self.folder}/{SUCCESS}")
        for path, entry in data_files(self.settings, self.folder, self.advance).items():
            is_own = job_mark(self.settings.uid) in entry.name
            if not is_own and (is_plain or not has_a_mark(entry.name)):
                way_out = "write the format that is there (--output-format), or choose another path"
                raise self.refused(f"holds {path}, and is no Delta table", way_out)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except UnfitTableError as error:
            raise self.refused(*str(error).rsplit(": ", 1)) from None
        except MisfitError as error:
            raise self.misfit(str(error)) from None

    def fitted(self, columns: PartColumns) -> PartColumns:
        old = [PartSchema(self._old, self._old)] if self._spec.keeps_old and len(self._old) else []
        with self._refusing():
            own: Any = format_named("delta").fitted_columns(columns, old, self.output.partition_by)
        stored = own.stored if old else pa.struct(map(self._field, own.stored))
        return PartSchema(stored, stored)

    def _field(self, own: Any) -> Any:
        """A column stays NOT NULL if the table has it so, and becomes so in no other way."""
        old = self._old.field(own.name) if own.name in self._old.names else None
        return own.with_nullable(old is None or old.type != own.type or old.nullable)

    def replaced(self, folders: Collection[str]) -> list[str]:
        if self._spec.keeps_old:
            return [SUCCESS]
        if self._table:
            return [SUCCESS, LIMITED, SKIPPED]
        return [
            path for path in list_results(self.folder) if job_mark(self.settings.uid) not in path
        ]

    def table_change(
        self,
        columns: PartColumns | None,
        types: dict[str, str],
        folders: Collection[str],
        read: str,
    ) -> TableChange:
        by = self.output.partition_by
        with self._refusing():
            keys = [self._key(name, types.get(name)) for name in by]
            fields = self._data_fields(columns, has_rows=bool(folders)) + keys
            stored_type(pa.struct(fields))
            if set(self._old.names) <= {field.name for field in fields}:  # it keeps their order
                order = {name: at for at, name in enumerate(self._old.names)}
                fields.sort(key=lambda field: order.get(field.name, len(order)))
            partitions = {folder: _values(folder, keys, types) for folder in folders}
            schema = pa.schema(fields).serialize().to_pybytes()
            change = TableChange(
                self.output.name, self._job, self._mode, schema, by, partitions, read
            )
            if not self.has_this_job():
                if self._table:
                    plan_transaction(self._table, change)
                change.replaced = "" if self._spec.append else replaced_state(self._table, change)
        return change

    @property
    def _mode(self) -> Literal["create", "overwrite", "append", "partitions"]:
        if self._spec.keeps_old:
            return "append" if self._spec.append else "partitions"
        return "overwrite" if self._spec.overwrite else "create"

    def _data_fields(self, columns: Any, has_rows: bool) -> list[Any]:
        """With no rows, a table keeps the columns that it has."""
        if has_rows:
            return list(columns.stored)
        by = self.output.partition_by
        if len(self._old):
            return [each.remove_metadata() for each in self._old if each.name not in by]
        fitted: Any = self.fitted(columns or PartSchema.for_draft(pa.struct([])))
        fields = [field for field in fitted.stored if field.name not in by]
        if columns and len(columns.draft):  # declared, or those of a table with no rows
            return fields
        return [field.with_metadata({delta_rules.INVENTED: "yes"}) for field in fields]

    def _key(self, name: str, type: str | None) -> Any:
        """A column of `partition_by`. It has no type if it has no value."""
        old = self._old.field(name) if name in self._old.names else None
        if type is None:
            return old or pa.field(name, pa.string())
        with InField(name):
            own = pa.string() if type == "uuid" else stored_type(type_named(type))
            if old and self._spec.keeps_old:
                return old.with_type(beside(own, own, old.type))
        return self._field(pa.field(name, own))

    def state(self) -> str:
        return delta_rules.state_of(self._table) if self._table else delta_rules.digest_of([], [])

    def has_this_job(self) -> bool:
        return delta_rules.has_transaction(self._table, self._job)

    def is_committed(
        self, present: Mapping[str, Entry], placed: Receipt | None, mark: str
    ) -> bool | None:
        return bool(placed) or self.has_this_job()


def _values(folder: str, keys: list[Any], types: dict[str, str]) -> dict[str, str | None]:
    values = {}
    for field, parsed in zip(keys, map(parse_folder, folder.split("/")), strict=False):
        assert parsed
        type = types.get(field.name, "string").replace("uuid", "string")
        with InField(field.name):
            if parsed[1] == "":
                raise MisfitError("Delta takes an empty string in a partition's column for a null")
            if parsed[1] is None and not field.nullable:
                raise MisfitError("a value is missing, and its type allows no null")
            values[field.name] = partition_text(
                values_of(conform(parse(parsed[1], type), field.type))[0]
            )
    return values
