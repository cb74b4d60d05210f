"""What a Delta table must be like, for kreduce to write to it.

deltalake commits the files that it is given without a look at their rows, and so enforces nothing.
"""

import hashlib
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from kreduce.storage import storage_at
from kreduce.storage.delta_log import LOG, log_errors, open_table

if TYPE_CHECKING:
    from deltalake import DeltaTable

INVENTED = "kreduce.placeholder"  # in the metadata of a column that a job with no rows made up
# A table lists these even if it does not use them. Its settings and columns tell.
_FEATURES = {
    *("appendOnly", "invariants", "checkConstraints", "generatedColumns", "identityColumns"),
    *("columnMapping", "changeDataFeed", "deletionVectors", "timestampNtz", "domainMetadata"),
    *("vacuumProtocolCheck", "v2Checkpoint"),
}
_RULES_OF_COLUMNS = {
    "delta.invariants": "a constraint",
    "delta.generationExpression": "a generated column",
    "delta.identity.start": "a generated column (an identity)",
    "__CHAR_VARCHAR_TYPE_STRING": "a constraint (the length of CHAR or VARCHAR)",
}


class UnfitTableError(Exception):
    """Its text follows the table's name, and ends with a way out."""


def table_at(folder: str) -> "DeltaTable | None":
    from deltalake.exceptions import DeltaError

    names = storage_at(folder).names(f"{folder}/{LOG}")
    if not any(name.endswith((".json", ".parquet")) and name[0].isdigit() for name in names):
        return None
    try:
        return open_table(folder)
    except DeltaError as error:
        cause = str(error).partition("\n")[0][:300]
        raise UnfitTableError(
            f"is a Delta table whose log cannot be read ({cause}): choose another path"
        ) from None


def check_writable(table: "DeltaTable", removes_files: bool) -> None:
    for what in _obstacles(table):
        problem = f"is a Delta table with {what}, which kreduce cannot keep to"
        raise UnfitTableError(f"{problem}: write it with Spark, or choose another path")
    if (
        removes_files
        and table.metadata().configuration.get("delta.appendOnly", "").lower() == "true"
    ):
        raise UnfitTableError("is a Delta table with delta.appendOnly: append to it (--append)")


def _obstacles(table: "DeltaTable") -> Iterator[str]:
    settings = table.metadata().configuration
    for name in settings:
        if name.startswith("delta.constraints."):
            yield f"a constraint ({name.removeprefix('delta.constraints.')})"
    if settings.get("delta.columnMapping.mode", "none") != "none":
        yield "column mapping"
    for field in _all_fields(json.loads(table.schema().to_json())):
        for key in _RULES_OF_COLUMNS.keys() & field.get("metadata", {}).keys():
            yield f"{_RULES_OF_COLUMNS[key]} in {field['name']!r}"
    for feature in sorted(set(table.protocol().writer_features or ()) - _FEATURES):
        yield f"the feature {feature}"


def _all_fields(dtype: Any) -> Iterator[dict[str, Any]]:
    if isinstance(dtype, dict):
        for field in dtype.get("fields", ()):
            yield field
            yield from _all_fields(field["type"])
        for inner in "elementType", "keyType", "valueType":
            yield from _all_fields(dtype.get(inner))


def files_of(table: "DeltaTable") -> Any:
    """A pyarrow.Table: `path` as the log spells it, `size_bytes` and the struct `partition`."""
    import pyarrow as pa

    with log_errors(table.table_uri):
        return pa.table(table.get_add_actions())  # which it cannot flatten with deletion vectors


def paths_of(table: "DeltaTable") -> list[str]:
    files = files_of(table)
    return list(files["path"].to_pylist()) if len(files) else []


def state_of(table: "DeltaTable") -> str:
    """A digest of the table's files and deleted rows, which changes whenever its rows do."""
    vectors = [(path, mask.count(False)) for path, mask in deleted_rows(table)]
    return digest_of(paths_of(table), vectors)


def digest_of(paths: list[str], vectors: list[tuple[str, int]]) -> str:
    return hashlib.sha256(repr((sorted(paths), sorted(vectors))).encode()).hexdigest()


def has_transaction(table: "DeltaTable | None", job: str) -> bool:
    return bool(table and table.transaction_version(job) is not None)


def deleted_rows(table: "DeltaTable") -> Iterator[tuple[str, list[bool]]]:
    """The URI of each file that has a deletion vector, and which of its rows still count."""
    import pyarrow as pa

    if "deletionVectors" in (table.protocol().reader_features or ()):
        for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
            for path, mask in zip(batch["filepath"], batch["selection_vector"], strict=True):
                yield path.as_py(), mask.as_py()


def columns_of(table: "DeltaTable") -> Any:
    """The table's columns, those of its partitions too, as the fields of a pyarrow struct type."""
    import pyarrow as pa

    return pa.struct(pa.schema(table.schema().to_arrow()))


def is_placeholder(table: "DeltaTable") -> bool:
    """Whether the table is empty, and has only the columns that a job with no rows made up."""
    by = table.metadata().partition_columns
    marks = [INVENTED in each.metadata for each in table.schema().fields if each.name not in by]
    return bool(marks) and all(marks) and not paths_of(table)
