"""Hadoop's codecs, and files that are not what their names say."""

import bz2
import gzip
import io
import lzma
import random
import struct
import sys
import tracemalloc
import zipfile
import zlib

import lz4.frame
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kreduce.formats import decompression
from kreduce.model.reasons import Reason
from tests.command import kreduce, write_job
from tests.formats.files import (
    arrow_file,
    as_rows,
    job_on,
    read_with_warnings,
    tar_of,
    with_skipping,
)
from tests.jobs.tasks import fails

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LINES = [f"line {n}" for n in range(30_000)]
TEXT = "".join(f"{line}\n" for line in LINES).encode()


def hadoop_blocks(data, codec, block=100_000, chunk=30_000):
    packed = b""
    for start in range(0, len(data), block):
        content = data[start : start + block]
        packed += struct.pack(">I", len(content))
        for at in range(0, len(content), chunk):
            piece = pa.compress(content[at : at + chunk], codec, asbytes=True)
            packed += struct.pack(">I", len(piece)) + piece
    return packed


PACK = {
    "a.deflate": zlib.compress,
    "a.snappy": lambda data: hadoop_blocks(data, "snappy"),
    "a.lz4": lambda data: hadoop_blocks(data, "lz4_raw"),
    "frames.lz4": lambda data: lz4.frame.compress(data, content_checksum=True),
}


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", data)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "written", "empty"),
    [
        ("a.deflate", "789ccbcf4b55c8c9cc4be5cac7600000855f093d", "789c030000000001"),
        ("a.lz4", "0000001b00000012996f6e65206c696e650a0900506c696e650a", "00000000"),
        ("a.snappy", "0000001b0000000e1b206f6e65206c696e650a460900", "00000000"),
    ],
)
def test_what_hadoop_itself_wrote_is_read(tmp_path, name, written, empty):
    """The bytes are from the codecs of Hadoop 3.5."""
    assert job_on(tmp_path, bytes.fromhex(written), name).values() == ["one line"] * 3
    assert job_on(tmp_path, bytes.fromhex(empty), name).values() == []


@pytest.mark.parametrize("name", PACK)
def test_files_that_were_joined_are_read_whole_by_one_task(tmp_path, name):
    job = job_on(tmp_path, PACK[name](TEXT) * 2, name, splitSize=1000)
    assert (job.input.splits, job.values()) == (1, LINES * 2)


@pytest.mark.parametrize("name", PACK)
def test_a_compressed_table_is_known_by_its_inner_extension(tmp_path, name):
    content = PACK[name](b"words\n" + TEXT)
    job = job_on(tmp_path, content, name.replace(".", ".csv."), format="rows")
    assert job.values() == [{"words": line} for line in LINES]


@pytest.mark.parametrize("name", PACK)
def test_a_file_that_is_cut_or_has_stray_bytes_is_refused(tmp_path, name):
    packed = PACK[name](TEXT[:300])
    for content in [*(packed[:size] for size in range(1, len(packed), 7)), packed + b"stray\n"]:
        with fails(Reason.BAD_INPUT, name, "replace the file"):
            with_skipping(job_on(tmp_path, content, name))


@pytest.mark.parametrize("name", PACK)
def test_memory_does_not_follow_the_size_of_the_content(tmp_path, name):
    job = job_on(tmp_path, PACK[name]((b"x" * 999 + b"\n") * 40_000), name)
    tracemalloc.start()
    try:
        assert sum(len(batch.values) for batch in job.batches()) == 40_000
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


def test_a_long_zstd_window_is_read_until_it_outgrows_the_memory(tmp_path, monkeypatch):
    options = {zstd.CompressionParameter.window_log: 31}
    with zstd.open(file := io.BytesIO(), "wb", options=options) as packing:
        packing.write(TEXT)
    job = job_on(tmp_path, file.getvalue(), "a.zst")
    monkeypatch.setattr(decompression, "_ORDINARY_ZSTD_WINDOW", 1000)

    def read(memory):
        batches = job.read(job.splits()[0], memory=memory)
        return [line for batch in batches for line in batch.values]

    assert read(memory=100 << 20) == LINES
    with fails(Reason.LIMIT_EXCEEDED, "a.zst", "window of 2Gi", "4Gi or more", "--memory"):
        read(memory=100_000)


def test_the_memory_that_a_zstd_window_asks_for_is_enough(tmp_path):
    options = {
        zstd.CompressionParameter.window_log: 28,
        zstd.CompressionParameter.compression_level: -5,
    }
    with zstd.open(tmp_path / "a.zst", "wb", options=options) as packing:
        for _ in range(270):
            packing.write(b"x" * (1 << 20) + b"\n")
    job = write_job(tmp_path, "def mapper(path, line): yield None, 1")
    flags = "run", job, tmp_path / "a.zst", "--workers", 1, "--processes", 1, "--memory"
    assert "512Mi or more" in kreduce(*flags, "256Mi", status=1).stderr
    assert kreduce(*flags, "512Mi").stdout == "1\n" * 270


@pytest.mark.parametrize("format", ["parquet", "rows", "batches"])
@pytest.mark.parametrize("ending", ["gz", "gzip", "snappy", "zst", "lz4", "br", "wrapped.gz"])
def test_a_parquet_files_extension_may_name_the_compression_inside(tmp_path, format, ending):
    pq.write_table(pa.table({"n": [1, 2]}), file := io.BytesIO(), 1, compression="gzip")
    content = gzip.compress(file.getvalue()) if "wrapped" in ending else file.getvalue()
    name = f"a.parquet.{ending.removeprefix('wrapped.')}"
    job = job_on(tmp_path, content, name, format=format, splitSize=100)
    assert as_rows(job.values()) == [{"n": 1}, {"n": 2}]


NOISE = random.Random(1).randbytes(3000)
UNREADABLE = [
    ("a.tsv", tar_of([("a.txt", b"a")]), "rename it to end in .tar"),
    ("a.csv", zipped(NOISE), "rename it to end in .zip"),
    ("a.csv.gz", zipped("a"), "zip archive"),
    ("a.7z", b"7z\xbc\xaf\x27\x1c" + NOISE, "7z"),
    ("a.csv.lzo", b"\x89LZO\x00\r\n\x1a\n" + NOISE, "LZO"),
    ("a.lzo_deflate", NOISE, "LZO"),
    ("a.csv.br", pa.compress(b"a,b\n1,2\n", "brotli", asbytes=True), "Brotli"),
    ("a.csv.Z", b"\x1f\x9d\x90" + NOISE, "compress (.Z)"),
    ("a.lzma", lzma.compress(b"a", lzma.FORMAT_ALONE), "lzma"),
    ("a.csv.snappy", b"\xff\x06\x00\x00sNaPpY" + NOISE, "Snappy's framing"),
    ("a.csv", b"SEQ\x06\x19org.apache.hadoop.io.Text", "SequenceFile"),
    ("a.csv", b"Obj\x01\x04\x14avro.codec", "(--input-format) to avro"),
    ("a.csv", b"ORC\x0a\x06\x00" + NOISE, "(--input-format) to orc"),
    ("a.csv", arrow_file(pa.table({"n": [1]}), pa.ipc.new_stream), "(--input-format) to arrow"),
    ("a.csv", bz2.compress(b"a"), "extension .bz2"),
    ("a.csv.gz", lzma.compress(b"a"), "extension .xz"),
]


@pytest.mark.parametrize(("name", "content", "told"), UNREADABLE)
@pytest.mark.parametrize("options", [{}, {"encoding": "latin-1"}, {"format": "rows"}])
def test_what_cannot_be_read_is_named_by_every_task(tmp_path, name, content, told, options):
    with fails(Reason.BAD_INPUT, name, told) as caught:
        job = job_on(tmp_path, content, name, splitSize=1000, **options)
        list(job.read(job.splits()[-1], lambda *_: None))
    assert "encoding" not in caught.value.message


@pytest.mark.parametrize("name", ["example.com.br", "ORC.txt"])
def test_text_is_not_refused_for_its_name_or_first_letters(tmp_path, name):
    assert job_on(tmp_path, "ORCHID é\n", name).values() == ["ORCHID é"]


def test_a_streaming_mapper_gets_lines_or_nothing(tmp_path):
    for name, pack in PACK.items():
        (tmp_path / name).write_bytes(pack(b"line\n" * 250))
    flags = "streaming", "-input", "*", "-reducer", "wc -l"
    assert kreduce(*flags, cwd=tmp_path).stdout == "1000\n"
    (tmp_path / "part-00000").write_bytes(gzip.compress(b"line\n"))
    assert "holds gzip data" in kreduce(*flags, cwd=tmp_path, status=1).stderr


def test_the_format_bytes_gets_every_codec_decompressed(tmp_path):
    files = {name: pack(b"line\n") for name, pack in PACK.items()}
    assert read_with_warnings(tmp_path, files, format="bytes") == ([b"line\n"] * len(files), "")


def test_a_splitter_reads_an_archive_as_the_message_says(tmp_path):
    (tmp_path / "a.zip.gz").write_bytes(gzip.compress(zipped("words")))
    job = """
        import zipfile

        def splitter(path, file):
            yield path, zipfile.ZipFile(file).read("a.txt").decode()
    """
    done = kreduce("run", write_job(tmp_path, job), "a.zip.gz", cwd=tmp_path)
    assert done.stdout == "a.zip.gz\twords\n"
