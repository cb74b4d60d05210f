"""Delta and Iceberg tables, of whose files only a log tells which ones count, and what they mean.

The plan reads the log with the table's own library, and notes on each Piece what it says of that
file. Tasks then read plain Parquet, and need neither the log nor the library.
"""

CATALOG = "iceberg://"
