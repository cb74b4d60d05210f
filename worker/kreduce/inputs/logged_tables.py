"""Delta Lake, Iceberg and Hudi tables, of whose files only a log tells which ones still count."""

from kreduce.inputs.marked_folders import Mark

_PROBLEM = (
    "is {} table, whose files also hold rows that were replaced or deleted: export it "
    "to plain Parquet with Spark or its own library, and read that"
)
_ICEBERG_LOG = r"metadata/(?:v\d+|\d+-[-0-9a-f]+)(?:\.gz)?\.metadata\.json(?:\.gz)?$"

TABLE_LOGS = (
    Mark("_delta_log", "_delta_log", _PROBLEM.format("a Delta Lake")),
    Mark(".hoodie", r"\.hoodie|\.hoodie_partition_metadata[^/]*", _PROBLEM.format("a Hudi")),
    Mark("metadata", _ICEBERG_LOG, _PROBLEM.format("an Iceberg"), beside="data"),
)
