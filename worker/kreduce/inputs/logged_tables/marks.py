"""The marks by which a table with a log is known, so that its files are not read as plain ones."""

from kreduce.inputs.marked_folders import Mark

_PROBLEM = "is {} table, whose files also hold rows that were replaced or deleted: {}"
_DELTA = "give this very folder as the path, and choose rows with the Input's `where`"
_ICEBERG = (
    "give its current metadata/*.metadata.json as the path, or iceberg://CATALOG/NAMESPACE.TABLE"
)
_HUDI = "export it to plain Parquet with Spark or its own library, and read that"
_ICEBERG_LOG = r"metadata/(?:v\d+|\d+-[-0-9a-f]+)(?:\.gz)?\.metadata\.json(?:\.gz)?$"

TABLE_LOGS = (
    Mark("_delta_log", "_delta_log", _PROBLEM.format("a Delta Lake", _DELTA)),
    Mark(".hoodie", r"\.hoodie|\.hoodie_partition_metadata[^/]*", _PROBLEM.format("a Hudi", _HUDI)),
    Mark("metadata", _ICEBERG_LOG, _PROBLEM.format("an Iceberg", _ICEBERG), beside="data"),
)
