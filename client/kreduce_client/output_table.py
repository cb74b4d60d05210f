"""Reads an output folder as one table."""

import io
import json
import sys
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from kreduce.arrow.pair_tables import batches_of_pairs
from kreduce.formats.compression import compression_of, extension_of
from kreduce.formats.decompression import decompressed
from kreduce.inputs.hive import FolderColumns
from kreduce.model.reasons import TaskError
from kreduce.storage import storage_at
from kreduce.transfer.job_files import complete_output
from kreduce.transfer.messages import TransferError, explain
from kreduce_client.errors import KreduceError


def read_output(folder: str) -> Any:
    """The folders of a partitioned output give their columns, as they do for an input."""
    try:
        files = complete_output(folder)
        parts = {name: e for name, e in files.items() if e.name.startswith("part-")}
        folders, tables = FolderColumns.find([""], parts), []
        for name, entry in parts.items():
            with storage_at(folder).open(entry.path, entry) as file:
                tables += [_with_columns(each, folders, name) for each in _tables(name, file)]
        return pa.concat_tables(tables or [pa.table({})], promote_options="permissive")
    except (OSError, TransferError) as error:
        raise KreduceError(explain(error)) from error
    except (TaskError, UnicodeError, pa.ArrowException) as error:
        way_out = "write it as Parquet, or read its files"
        raise KreduceError(f"the output makes no table ({error}): {way_out}") from error


def _tables(name: str, file: BinaryIO) -> Iterator[Any]:
    if name.endswith(".parquet"):
        yield pq.ParquetFile(file).read()
        return
    if kind := compression_of(name):
        file = decompressed(file, kind, name, sys.maxsize)
    lines = io.TextIOWrapper(file, encoding="utf-8", newline="\n")
    if extension_of(name) == ".jsonl":
        yield from map(pa.table, batches_of_pairs((None, json.loads(line)) for line in lines))
    else:
        yield pa.table({"line": pa.array((x.removesuffix("\n") for x in lines), pa.string())})


def _with_columns(table: Any, folders: FolderColumns, part: str) -> Any:
    for name, value, is_integer in folders.of(part):
        if name not in table.column_names:
            constant = pa.scalar(value, pa.int64() if is_integer else pa.string())
            table = table.append_column(name, pa.repeat(constant, len(table)))
    return table
