"""Adds a job's parts to a Delta table's log, in one transaction, and once.

Each try reads the log, sees that the job is not in it, and asks for the very next version. So if
anyone else commits meanwhile, such as another attempt of this job, the try fails and looks again.
"""

import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema, TableFeatures, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.to_python import values_of
from kreduce.formats.delta.statistics import statistics_of
from kreduce.formats.parquet.schema import beside
from kreduce.model.reasons import Reason, TaskError
from kreduce.output import delta_rules
from kreduce.output.delta_rules import UnfitTableError
from kreduce.output.staging import Move, TableChange
from kreduce.storage import map_concurrently, storage_at
from kreduce.storage.delta_log import log_errors, storage_options

_TRIES = 100
_NOT_ESCAPED = "!$&'()+,/:;=@"  # by deltalake, in a file's path
_ONE_TRY = CommitProperties(max_commit_retries=0)


class Planned(NamedTuple):
    overwrites: bool
    schema: Schema
    new_columns: list[Any]  # or those with a new field. They need a transaction of their own
    removed: list[RemoveAction]


class TableChangedError(Exception):
    """Others have changed the table so that it can no longer take the transaction."""

    def __init__(self, folder: str, change: str, way_out: str) -> None:
        super().__init__(folder, change, way_out)
        self.problem = f"the output {folder} has changed since the job began{change}"
        self.way_out = way_out


@contextmanager
def _at_table(output: str, change: TableChange) -> Iterator[str]:
    """Gives the table's folder, and turns a refusal into a TableChangedError."""
    folder = f"{output}/{change.name}".rstrip("/")
    try:
        with log_errors(folder):
            yield folder
    except UnfitTableError as error:
        problem, way_out = str(error).rsplit(": ", 1)
        raise TableChangedError(folder, f", and now {problem}", way_out) from None
    except MisfitError as error:
        raise TableChangedError(folder, f" ({error})", "run the job again") from None


def is_logged(output: str, change: TableChange) -> bool:
    with suppress(TableChangedError), _at_table(output, change) as folder:
        return delta_rules.has_transaction(delta_rules.table_at(folder), change.job)
    return False


def check_log(output: str, change: TableChange) -> None:
    """Raises TableChangedError if `commit_to_log` would."""
    with _at_table(output, change) as folder:
        table = delta_rules.table_at(folder)
        if table and not delta_rules.has_transaction(table, change.job):
            plan_transaction(table, change)


def commit_to_log(
    output: str, change: TableChange, moves: Sequence[Move], before_commit: Callable[[], None]
) -> None:
    prefix = change.name and f"{change.name}/"
    parts = {m.target[len(prefix) :]: m.size for m in moves if m.target.startswith(prefix)}
    parts = {path: size for path, size in parts.items() if path.endswith(".parquet")}
    added = cache(lambda folder: _add_actions(folder, change, parts))
    for _ in range(_TRIES):
        try:
            with _at_table(output, change) as folder:
                if _try_to_commit(folder, change, added(folder), before_commit):
                    return
        except DeltaError as error:
            cause = str(error).partition("\n")[0][:300]
            if not (isinstance(error, CommitFailedError) or "already exists" in cause):
                break
    else:
        cause = "others keep committing to it"
    raise TaskError(Reason.STORAGE_ERROR, f"cannot write the log of the table {folder} ({cause})")


def _try_to_commit(
    folder: str, change: TableChange, actions: list[Any], before_commit: Callable[[], None]
) -> bool:
    """Returns whether the log has the job now, and not only a change that it needs first."""
    own = CommitProperties(max_commit_retries=0, app_transactions=[Transaction(change.job, 1)])
    table = delta_rules.table_at(folder)
    if delta_rules.has_transaction(table, change.job):
        return True
    planned = table and plan_transaction(table, change)
    # After the log was read: a job that has fenced this one out since will get the next version.
    before_commit()
    if not (table and planned):
        create_table_with_add_actions(
            folder,
            Schema.from_arrow(_schema(change)),
            actions,
            partition_by=change.partition_by,
            storage_options=storage_options(folder),
            commit_properties=own,
        )
    elif planned.new_columns:
        table.alter.add_columns(planned.new_columns, commit_properties=_ONE_TRY)
        return False
    elif _lacks_feature(table, planned.schema):
        # deltalake would commit the schema without it, and could then not read the table.
        feature = TableFeatures.TimestampWithoutTimezone
        table.alter.add_feature(feature, True, commit_properties=_ONE_TRY)
        return False
    else:
        mode = "overwrite" if planned.overwrites else "append"
        table.create_write_transaction(
            actions + planned.removed,
            mode,
            planned.schema,
            change.partition_by,
            commit_properties=own,
        )
    return True


def plan_transaction(table: DeltaTable, change: TableChange) -> Planned:
    """Raises UnfitTableError or MisfitError."""
    if change.mode == "create":
        raise UnfitTableError(
            "exists: set output.overwrite (--overwrite) or output.append (--append)"
        )
    delta_rules.check_writable(table, removes_files=change.mode != "append")
    if table.metadata().partition_columns != change.partition_by:
        raise UnfitTableError("is partitioned otherwise: choose another path")
    if change.mode != "append" and change.read and change.read != delta_rules.state_of(table):
        raise UnfitTableError(
            "has other rows than the job read of it, and would lose those: run the job again"
        )
    if change.replaced and change.replaced != replaced_state(table, change):
        raise UnfitTableError(
            "has rows that are newer than that job's, which would replace them: run the job again"
        )
    own, old = pa.struct(_schema(change)), delta_rules.columns_of(table)
    if change.mode == "overwrite" or delta_rules.is_placeholder(table):
        _check_removable(delta_rules.paths_of(table))
        return Planned(True, _with_old_notes(Schema.from_arrow(pa.schema(own)), table), [], [])
    both = beside(own, own, old)
    for field in both:
        twin = own.field(field.name) if field.name in own.names else None
        if (
            (twin.type != field.type or twin.nullable > field.nullable)
            if twin
            else not field.nullable
        ):
            raise MisfitError(f"the column {field.name!r} is now {field.type}")
    new = [each for each in both if each.name not in old.names or old[each.name].type != each.type]
    if void := [each.name for each in new if each.name in old.names and not each.type.num_fields]:
        raise UnfitTableError(f"has the column {void[0]!r} with no type: give it one with Spark")
    removed = _removals(table, change) if change.mode == "partitions" else []
    return Planned(False, table.schema(), Schema.from_arrow(pa.schema(new)).fields, removed)


def replaced_state(table: DeltaTable | None, change: TableChange) -> str:
    """A digest of the files that the transaction would remove now."""
    if table and change.mode == "overwrite":
        return delta_rules.state_of(table)
    removed = _removals(table, change) if table and change.mode == "partitions" else []
    return delta_rules.digest_of([each.path for each in removed], [])


def _schema(change: TableChange) -> Any:
    return pa.ipc.read_schema(pa.py_buffer(change.schema))


def _with_old_notes(schema: Schema, table: DeltaTable) -> Schema:
    """A column that stays as it is keeps its comment."""
    own, old = (json.loads(each.to_json()) for each in (schema, table.schema()))
    known = {field["name"]: field for field in old["fields"]}
    for field in own["fields"]:
        twin = known.get(field["name"], field)
        notes = twin["metadata"] if twin["type"] == field["type"] else {}
        notes = {key: note for key, note in notes.items() if key != delta_rules.INVENTED}
        mark = {key: note for key, note in field["metadata"].items() if key == delta_rules.INVENTED}
        field["metadata"] = notes | mark
    return Schema.from_json(json.dumps(own))


def _lacks_feature(table: DeltaTable, schema: Schema) -> bool:
    has_it = "timestampNtz" in (table.protocol().writer_features or ())
    return not has_it and 'ype":"timestamp_ntz"' in schema.to_json()


def _removals(table: DeltaTable, change: TableChange) -> list[RemoveAction]:
    """Those of the files in the job's partitions."""
    files, by, now = delta_rules.files_of(table), change.partition_by, int(time.time() * 1000)
    if not len(files):
        return []
    own = {tuple(values[name] for name in by) for values in change.partitions.values()}
    keys = (
        tuple(partition_text(row[name]) for name in by) for row in values_of(files["partition"])
    )
    listed = zip(files["path"].to_pylist(), files["size_bytes"].to_pylist(), keys, strict=True)
    found = [(path, size, key) for path, size, key in listed if key in own]
    _check_removable([path for path, _, _ in found])
    names = {path.rpartition("/")[2] for path, _, _ in found}
    if any(uri.rpartition("/")[2] in names for uri, _ in delta_rules.deleted_rows(table)):
        raise UnfitTableError(
            "has deletion vectors in a partition that the job replaces, which deltalake cannot"
            " remove: run REORG TABLE ... APPLY (PURGE) in Spark first"
        )
    return [
        RemoveAction(unquote(path), True, now, size, dict(zip(by, key, strict=True)))
        for path, size, key in found
    ]


def _check_removable(paths: list[str]) -> None:
    """deltalake escapes a path anew. If that differs from the log's, the old rows would stay."""
    for path in (path for path in paths if quote(unquote(path), _NOT_ESCAPED) != path):
        raise UnfitTableError(
            f"lists the file {path} in a spelling that deltalake cannot remove: replace its rows"
            " with Spark, or choose another path"
        )


def _add_actions(folder: str, change: TableChange, parts: dict[str, int]) -> list[AddAction]:
    storage, now = storage_at(folder), int(time.time() * 1000)

    def action(path: str) -> AddAction:
        with storage.open(f"{folder}/{path}") as file:
            statistics = statistics_of(file)
        values = change.partitions[path[: path.rfind("/") + 1]]
        return AddAction(path, parts[path], values, now, True, statistics)

    return map_concurrently(folder, action, list(parts))


def partition_text(value: Any) -> str | None:
    """As the Delta protocol spells the value of a partition's column."""
    if isinstance(value, datetime):
        if not value.tzinfo:
            return value.isoformat(" ", "microseconds")
        return value.astimezone(UTC).replace(tzinfo=None).isoformat("T", "microseconds") + "Z"
    if isinstance(value, bool) or (isinstance(value, float) and not math.isfinite(value)):
        return json.dumps(value)
    if isinstance(value, Decimal):
        return f"{value:f}"
    return None if value is None else str(value)
