"""The format `batches`: a table's rows as Arrow record batches, with the types of each file."""

from collections.abc import Iterator

from kreduce.formats import csv_batches, json_lines, parquet
from kreduce.formats.row_batches import as_batches, with_folder_columns
from kreduce.formats.source import Batch, Source
from kreduce.formats.text import BLOCK_SIZE
from kreduce.spec import InputFormat


def read_batches(source: Source, layout: InputFormat) -> Iterator[Batch]:
    if layout == "jsonl":
        blocks = json_lines.read_rows(source, BLOCK_SIZE)
        batches: Iterator[Batch] = (each for rows in blocks for each in as_batches(source, rows))
    else:
        batches = (csv_batches if layout == "csv" else parquet).read_batches(source)
    for batch in batches:
        yield batch._replace(values=[with_folder_columns(batch.values[0], source.folder_columns)])
