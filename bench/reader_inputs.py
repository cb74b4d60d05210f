"""An input in each format that a library reads for kreduce. Each repeats one seeded chunk."""

import gzip
import io
import json
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv, orc

from bench.inputs import DATA

FILES = 8  # of a table with a log


def _avro(path: Path, chunk: Any, times: int) -> None:
    import fastavro

    types = {"id": "long", "price": "double", "text": "string"}
    types_with_day = {**types, "day": {"type": "int", "logicalType": "date"}}
    fields = [{"name": name, "type": each} for name, each in types_with_day.items()]
    with path.open("wb") as file:
        schema = {"type": "record", "name": "row", "fields": fields}
        fastavro.writer(file, schema, chunk.to_pylist() * times, "snappy", 64_000)


def _orc(path: Path, chunk: Any, times: int) -> None:
    table = pa.concat_tables([chunk] * times)
    orc.write_table(table, path, compression="zstd", stripe_size=8 << 20)


def _arrow(path: Path, chunk: Any, times: int) -> None:
    options = pa.ipc.IpcWriteOptions(compression="lz4")  # as pandas writes Feather
    with pa.ipc.new_file(path, chunk.schema, options=options) as writer:
        writer.write_table(pa.concat_tables([chunk] * times))


def _warc(path: Path, chunk: Any, times: int) -> None:
    records = []
    for number, text in enumerate(chunk["text"].to_pylist()):
        block = f"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nServer: any\r\n\r\n{text}"
        head = (
            f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: http://a.test/{number}\r\n"
            "WARC-Date: 2025-01-31T00:00:00Z\r\nContent-Type: application/http; msgtype=response"
        )
        record = f"{head}\r\nContent-Length: {len(block)}\r\n\r\n{block}\r\n\r\n"
        records.append(gzip.compress(record.encode(), 6))
    path.write_bytes(b"".join(records) * times)


def _tar(path: Path, members: Iterable[tuple[str, bytes]]) -> None:
    with tarfile.open(path, "w") as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def _webdataset(path: Path, chunk: Any, times: int) -> None:
    texts = enumerate([text.encode() for text in chunk["text"].to_pylist()] * times)
    _tar(path, (each for n, text in texts for each in [(f"{n}.cls", b"7"), (f"{n}.txt", text)]))


def _xlsx(path: Path, chunk: Any, times: int) -> None:
    import xlsxwriter

    options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd"}
    with xlsxwriter.Workbook(path, options) as workbook:
        sheet, rows = workbook.add_worksheet(), [[*row.values()] for row in chunk.to_pylist()]
        for number, row in enumerate([chunk.column_names, *rows * times]):
            sheet.write_row(number, 0, row)


def _zip_csv(path: Path, chunk: Any, times: int) -> None:
    csv.write_csv(chunk, content := io.BytesIO())
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(times):
            archive.writestr(f"{number}.csv", content.getvalue())


def _tar_jsonl(path: Path, chunk: Any, times: int) -> None:
    content = "".join(f"{json.dumps(row, default=str)}\n" for row in chunk.to_pylist()).encode()
    _tar(path, ((f"{number}.jsonl", content) for number in range(times)))


def _in_files(chunk: Any, times: int) -> list[Any]:
    counts = [len(range(first, times, FILES)) for first in range(min(times, FILES))]
    return [pa.concat_tables([chunk] * count) for count in counts]


def _delta(path: Path, chunk: Any, times: int) -> None:
    from deltalake import write_deltalake

    for table in _in_files(chunk, times):
        write_deltalake(path, table, mode="append")


def _iceberg(path: Path, chunk: Any, times: int) -> None:
    from pyiceberg.catalog.memory import InMemoryCatalog

    catalog = InMemoryCatalog("bench", warehouse=str(path.parent))
    catalog.create_namespace("bench")
    written = catalog.create_table("bench.rows", chunk.schema, location=str(path.parents[1]))
    for table in _in_files(chunk, times):
        written.append(table)
    shutil.copy(written.metadata_location, path)


class Kind(NamedTuple):
    write: Callable[[Path, Any, int], None]
    name: str  # of the path that a job is given
    rows: int  # in a chunk
    times: int  # chunks at scale 1, which its library reads in a second or two
    field: str = "text"  # whose length is added up, or none for a kind that is read as tables
    format: str = "rows"
    words: int = 4  # in a text


KINDS = {
    "avro": Kind(_avro, "a.avro", 5000, 100),
    "orc": Kind(_orc, "a.orc", 50_000, 200, field=""),
    "arrow": Kind(_arrow, "a.arrow", 50_000, 1600, field="", format="batches"),
    "warc": Kind(_warc, "a.warc.gz", 100, 100, "body", "warc", words=6000),
    "webdataset": Kind(_webdataset, "a.tar", 120, 100, "txt", "webdataset", words=2000),
    "xlsx": Kind(_xlsx, "a.xlsx", 2000, 100),
    "zip_csv": Kind(_zip_csv, "a.zip", 20_000, 30),
    "tar_jsonl": Kind(_tar_jsonl, "a.tar", 20_000, 30),
    "delta": Kind(_delta, "a", 50_000, 200, field=""),
    "iceberg": Kind(_iceberg, "metadata/last.metadata.json", 50_000, 200, field=""),
}


@cache
def _chunk(rows: int, words: int) -> Any:
    rng = np.random.default_rng(6)
    letters = rng.integers(97, 123, (5000, 8), dtype=np.uint8)
    vocabulary = np.array([bytes(row[: 2 + n % 7]).decode() for n, row in enumerate(letters)])
    chosen = vocabulary[(5000 * rng.random((rows, words)) ** 3).astype(int)]
    return pa.table(
        {
            "id": rng.integers(0, 10**9, rows),
            "price": rng.integers(0, 10**6, rows) / 100,
            "text": list(map(" ".join, chosen.tolist())),
            "day": pa.array(rng.integers(19_000, 20_000, rows, dtype=np.int32), pa.date32()),
        }
    )


class Sample(NamedTuple):
    folder: Path
    path: Path
    records: int
    total: int  # the length of all texts


def copies(one: Sample, count: int) -> Sample:
    """A folder with so many copies of a sample's file."""
    folder = one.folder.with_name(f"{one.folder.name}-{count}-copies")
    folder.mkdir(exist_ok=True)
    for number in range(count):
        shutil.copy(one.path, folder / f"{number}-{one.path.name}")
    return Sample(folder, folder, one.records * count, one.total * count)


def sample(name: str, scale: float) -> Sample:
    """At scale 0 it has a few records."""
    kind = KINDS[name]
    chunk = _chunk(kind.rows if scale else 3, kind.words)
    times = max(1, round(kind.times * scale))
    folder = DATA / "readers" / f"{name}-{times}x{len(chunk)}"
    # Iceberg notes its files' paths, so the folder cannot be filled under another name.
    if not (done := folder / "_done").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        kind.write(folder / kind.name, chunk, times)
        done.touch()
    total = sum(map(len, chunk["text"].to_pylist()))
    return Sample(folder, folder / kind.name, len(chunk) * times, total * times)
