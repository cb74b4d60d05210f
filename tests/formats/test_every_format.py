"""What every format in the registry must do. One that cannot be written needs a sample here."""

import csv
import gzip
import io
from itertools import pairwise
from typing import get_args

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

from kreduce.arrow.pair_rows import PairRows
from kreduce.formats import format_named
from kreduce.formats.interface import Cut, PartOptions
from kreduce.model.formats import InputFormat, OutputFormat
from kreduce.output.parts import part_name, write_part
from tests.formats.files import arrow_file, tar_of, warc_record
from tests.jobs.tasks import Job
from tests.tasks import driver

ROWS = [{"id": str(n), "text": 'é, "x"' * (n % 7) + "." + "\n." * (n % 3)} for n in range(300)]
LINES = [f"{row['id']} {row['text']!r}" for row in ROWS]
TEXT = "".join(f"{line}\n" for line in LINES)


def as_csv():
    writer = csv.DictWriter(text := io.StringIO(), ROWS[0])
    writer.writeheader()
    writer.writerows(ROWS)
    return text.getvalue().encode()


def as_parquet():
    pq.write_table(pa.Table.from_pylist(ROWS), file := io.BytesIO(), row_group_size=20)
    return file.getvalue()


def as_avro():
    fields = [{"name": name, "type": "string"} for name in ROWS[0]]
    schema = {"type": "record", "name": "row", "fields": fields}
    fastavro.writer(file := io.BytesIO(), schema, ROWS, "deflate", sync_interval=200)
    return file.getvalue()


def as_orc():
    table = pa.Table.from_pylist(ROWS)
    orc.write_table(table, file := io.BytesIO(), batch_size=20, stripe_size=1)
    return file.getvalue()


# By format: a file's name, and its content. A table's holds ROWS, and any other's holds TEXT.
# A table that cannot hold such cells adds its own rows, each with an `id` and a `text`.
SAMPLES = {
    **dict.fromkeys(["lines", "blocks", "files", "bytes"], ("a.txt", TEXT.encode())),
    **dict.fromkeys(["csv", "rows"], ("a.csv", as_csv())),
    **dict.fromkeys(["parquet", "batches"], ("a.parquet", as_parquet())),
    "avro": ("a.avro", as_avro()),
    "orc": ("a.orc", as_orc()),
    "arrow": ("a.arrow", arrow_file(pa.Table.from_pylist(ROWS), pa.ipc.new_stream)),
    "warc": ("a.warc", b"".join(warc_record(line.encode(), "resource") for line in LINES)),
    "webdataset": ("a.tar", tar_of((f"{n}.body", line.encode()) for n, line in enumerate(LINES))),
}
READ, WRITTEN = get_args(InputFormat), get_args(OutputFormat)


def write(folder, name, compression=None):
    format = format_named(name)
    path = folder / part_name(0, format, compression)
    options = PartOptions(compression, "\t", None, str(folder), PairRows())
    with write_part(str(path), format, options) as part:
        for value in ROWS if format.writes_rows else LINES:
            part.write(part.prepare(None, value))
    return path


def sample(folder, name):
    if name not in SAMPLES:
        assert name in WRITTEN, "a format that cannot be written needs a file in SAMPLES"
        return write(folder, name)
    (path := folder / SAMPLES[name][0]).write_bytes(SAMPLES[name][1])
    return path


def content_of(job, pieces):
    """The rows of a table, or else the text."""
    values = [value for batch in job.read(pieces) for value in batch.values]
    if (format := format_named(job.input.format)).gives_batches:
        return [row for batch in values for row in batch.to_pylist()]
    if not format.is_table:
        values = [value["body"] if isinstance(value, dict) else value for value in values]
    texts = (v.decode() if isinstance(v, bytes) else v for v in values)
    return values if format.is_table else "".join(t.removesuffix("\n") + "\n" for t in texts)


def expected(name):
    own = SAMPLES.get(name, ())[2:]
    return own[0] if own else ROWS if format_named(name).is_table else TEXT


@pytest.mark.parametrize("size", [1, 97, 1000, 1 << 20])
@pytest.mark.parametrize("name", READ)
def test_the_splits_of_a_file_give_the_records_of_the_whole(tmp_path, name, size):
    path = sample(tmp_path, name)
    job = Job(tmp_path, path.name, format=name, splitSize=max(size, 20))
    pieces = [piece for split in job.splits() for piece in split]
    cut = format_named(name).for_file(path.name).cut("utf-8")
    assert (len(pieces) > 1) == (cut is not Cut.NEVER and size < path.stat().st_size)
    if cut is Cut.ANYWHERE and size == 1:  # at every byte of the file's start
        borders = [*range(min(200, pieces[0].size)), pieces[0].size]
        pieces = [pieces[0]._replace(start=start, end=end) for start, end in pairwise(borders)]
    assert content_of(job, pieces) == expected(name)


@pytest.mark.parametrize("name", READ)
def test_a_compressed_file_gives_the_same(tmp_path, name):
    path = sample(tmp_path, name)
    (tmp_path / f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    job = Job(tmp_path, f"{path.name}.gz", format=name, splitSize=100)
    [pieces] = job.splits()
    assert content_of(job, pieces) == expected(name)


@pytest.mark.parametrize("name", [name for name in READ if format_named(name).extensions])
def test_a_table_is_known_by_its_extension_and_serves_a_table_step(tmp_path, name):
    code = """
        import pyarrow.compute as pc
        from kreduce import Input, Output, TableStep
        outputs = [Output(TableStep(source=Input(columns=["text"], where=pc.field("id") != "1")))]
    """
    done = driver.Job(tmp_path, code, input={"paths": [sample(tmp_path, name).name]}).run()
    texts = [{"text": row["text"]} for row in expected(name) if row["id"] != "1"]
    assert pq.read_table(done.output).to_pylist() == texts


@pytest.mark.parametrize("compression", [None, "gzip", "zstd"])
@pytest.mark.parametrize("name", WRITTEN)
def test_what_is_written_reads_back(tmp_path, name, compression):
    reads = "rows" if format_named(name).writes_rows else "lines"
    job = Job(tmp_path, write(tmp_path, name, compression).name, format=reads)
    assert content_of(job, [piece for split in job.splits() for piece in split]) == expected(reads)
