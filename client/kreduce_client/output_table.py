"""Reads an output folder as one table."""

import io
import sys
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa

from kreduce.formats.by_extension import is_table_file, tables_of_part
from kreduce.formats.compression import compression_of
from kreduce.formats.decompression import decompressed
from kreduce.formats.row_batches import with_folder_columns
from kreduce.inputs.hive import FolderColumns
from kreduce.model.reasons import TaskError
from kreduce.output.partition_types import noted_types
from kreduce.storage import storage_at
from kreduce.transfer.job_files import complete_output
from kreduce.transfer.messages import TransferError, explain
from kreduce_client.errors import KreduceError


def read_output(folder: str) -> Any:
    """The folders of a partitioned output give their columns, as they do for an input."""
    try:
        files = complete_output(folder)
        parts = {name: e for name, e in files.items() if e.name.startswith("part-")}
        folders, tables = FolderColumns.find([""], parts, lambda _: noted_types(folder)), []
        for name, entry in parts.items():
            with storage_at(folder).open(entry.path, entry) as file:
                own = _tables(name, file, entry.size)
                tables += [pa.table(with_folder_columns(each, folders.of(name))) for each in own]
        return pa.concat_tables(tables or [pa.table({})], promote_options="permissive")
    except (OSError, TransferError) as error:
        raise KreduceError(explain(error)) from error
    except (TaskError, UnicodeError, pa.ArrowException) as error:
        way_out = "write it as Parquet, or read its files"
        raise KreduceError(f"the output makes no table ({error}): {way_out}") from error


def _tables(name: str, file: BinaryIO, size: int) -> Iterator[Any]:
    if codec := compression_of(name):
        file = decompressed(file, codec, name, sys.maxsize)
    if is_table_file(name):
        return tables_of_part(name, file, size)
    lines = io.TextIOWrapper(file, encoding="utf-8", newline="\n")
    return iter([pa.table({"line": pa.array((x.removesuffix("\n") for x in lines), pa.string())})])
