"""Each reader's library alone: python -m bench.peers.libraries KIND FIELD SMALL_INPUT INPUT.

Unlike the other peers it runs in kreduce's environment, so that both have the same versions.
Reading the small input is its start-up.
"""

import csv
import io
import json
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from itertools import groupby, repeat
from pathlib import Path
from typing import Any

from bench.jobs import tally_records, tally_tables
from bench.peers.startup import after_start


def avro(path: str) -> Iterator[Any]:
    import fastavro

    with open(path, "rb") as file:
        yield from fastavro.reader(file)


def orc(path: str) -> Iterator[Any]:
    from pyarrow.orc import ORCFile

    yield from ORCFile(path).iter_batches()


def arrow(path: str) -> Iterator[Any]:
    from pyarrow import ipc

    reader = ipc.open_file(path, options=ipc.IpcReadOptions(use_threads=False))
    return map(reader.get_batch, range(reader.num_record_batches))


def warc(path: str) -> Iterator[Any]:
    from fastwarc.warc import ArchiveIterator

    for record in ArchiveIterator(path, auto_decode="all"):
        headers, http_headers = record.headers.to_dict(), record.http_headers.to_dict()
        yield {"headers": headers, "http_headers": http_headers, "body": record.reader.read()}


def _members(path: str) -> Iterator[tuple[str, Any]]:
    with tarfile.open(path) as archive:
        for member in archive:
            yield member.name, archive.extractfile(member)


def webdataset(path: str) -> Iterator[Any]:
    for key, members in groupby(_members(path), lambda member: member[0].partition(".")[0]):
        yield {"__key__": key} | {name.partition(".")[2]: file.read() for name, file in members}


def xlsx(path: str) -> Iterator[Any]:
    from python_calamine import CalamineWorkbook

    rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0).iter_rows()
    names = next(rows)
    return (dict(zip(names, row, strict=True)) for row in rows)


def zip_csv(path: str) -> Iterator[Any]:
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            yield from csv.DictReader(io.TextIOWrapper(archive.open(name), "utf-8", newline=""))


def tar_jsonl(path: str) -> Iterator[Any]:
    for _, file in _members(path):
        yield from map(json.loads, io.TextIOWrapper(file, "utf-8"))


def delta(path: str) -> Iterator[Any]:
    from deltalake import DeltaTable

    yield from DeltaTable(path).to_pyarrow_dataset().to_batches(use_threads=False)


def iceberg(path: str) -> Iterator[Any]:
    from pyiceberg.table import StaticTable

    yield from StaticTable.from_metadata(path).scan().to_arrow_batch_reader()


def tallies(kind: str, field: str, path: str) -> list[dict[str, int]]:
    """With no `field`, the kind is read as tables."""
    found = globals()[kind](path)
    if field:
        return [tally_records.tally(zip(repeat(path), found), field)]
    return list(map(tally_tables.tally, found))


if __name__ == "__main__":
    kind, field, small, whole = sys.argv[1:]
    with after_start(lambda: tallies(kind, field, small)):
        lines = [f"{json.dumps(each)}\n" for each in tallies(kind, field, whole)]
        Path("out").mkdir()
        Path("out/part-0").write_text("".join(lines))
