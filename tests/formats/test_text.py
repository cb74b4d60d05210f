import bz2
import gzip
import io
import lzma
import os
import tarfile

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kreduce.formats import text
from kreduce.model.reasons import Reason
from tests.formats.files import job_on, with_skipping
from tests.jobs.tasks import fails

CLEAN = "naïve café\n\nsecond line\n"
PACK = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@settings(max_examples=120)
@given(st.text("ab é😀\n\r\x0c\u2028", max_size=40), st.integers(1, 12), st.booleans())
def test_every_split_size_gives_each_line_once_with_its_number(tmp_path_factory, body, size, bom):
    job = job_on(tmp_path_factory.mktemp("cut"), "\ufeff" * bom + body, splitSize=size)
    lines = [line.removesuffix("\n") for line in io.StringIO(body, newline=None)]
    assert job.values() == lines
    assert job.places() == [f"in.txt, line {n + 1}" for n in range(len(lines))]


@pytest.mark.parametrize("size", [4096, 4097, 4098, 50_000, 10**6])
def test_long_lines_and_many_batches_keep_their_numbers(tmp_path, size):
    lines = ["x" * (4094 + n % 5) * (1 + n % 3) for n in range(40)]
    job = job_on(tmp_path, "\r\n".join(lines), splitSize=size)
    assert job.values() == lines
    assert job.places() == [f"in.txt, line {n + 1}" for n in range(40)]


@pytest.mark.parametrize("format", ["lines", "blocks", "files"])
@pytest.mark.parametrize(
    ("encoding", "option"),
    [("utf-8-sig", "utf-8"), ("utf-16", "utf-16"), ("utf-16-be", "UTF-16BE"), ("cp1252", "cp1252")],
)
def test_windows_files_give_the_clean_records(tmp_path, format, encoding, option):
    saved = CLEAN.replace("\n", "\r\n").encode(encoding)
    expected = CLEAN.splitlines() if format == "lines" else [CLEAN]
    assert job_on(tmp_path, saved, format=format, encoding=option).values() == expected


def test_utf16_is_not_cut(tmp_path):
    job = job_on(tmp_path, CLEAN.encode("utf-16"), encoding="utf-16", splitSize=3)
    assert job.values() == CLEAN.splitlines()


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_utf16_read_as_utf8_is_refused_even_when_records_may_be_skipped(tmp_path, encoding):
    with fails(Reason.BAD_INPUT, "in.txt", "--encoding"):
        with_skipping(job_on(tmp_path, "plain words\nand more\n".encode(encoding)))


@pytest.mark.parametrize("option", ["cp1252", "latin-1"])
def test_utf16_read_as_a_western_code_page_is_refused(tmp_path, option):
    with fails(Reason.BAD_INPUT, "in.txt", "UTF-16"):
        job_on(tmp_path, CLEAN.encode("utf-16"), encoding=option).values()


@pytest.mark.parametrize(
    ("content", "told"),
    [(gzip.compress(b"a"), ".gz"), (b"PAR1\x15\x04", "--input-format"), (b"PK\x03\x04", "zip")],
    ids=["gzip", "parquet", "zip"],
)
def test_a_file_that_is_no_text_is_told_what_it_is(tmp_path, content, told):
    with fails(Reason.BAD_INPUT, "in.txt", told):
        with_skipping(job_on(tmp_path, content))


def test_lines_keep_their_numbers_after_a_batch_with_a_bad_one(tmp_path):
    job = job_on(tmp_path, (b"\xff\n" + b"line\n" * 49_999) * 3)
    assert [place for place, _ in with_skipping(job)[1]] == [
        f"in.txt, line {n}" for n in (1, 50_001, 100_001)
    ]


def test_an_unknown_encoding_is_refused_before_any_work(tmp_path):
    with fails(Reason.INVALID_JOB, "input.encoding", "rot13"):
        job_on(tmp_path, "a", encoding="rot13")


@pytest.mark.parametrize("format", ["lines", "blocks", "files", "jsonl", "csv"])
def test_a_bad_byte_is_named_with_its_position(tmp_path, format):
    with fails(Reason.BAD_INPUT, "in.txt, line 3", "0xe9", "column 2", "--encoding"):
        job_on(tmp_path, b'"a"\n"b"\n3\xe9\n', format=format, splitSize=2).values()


def test_undecodable_lines_are_skipped_one_by_one(tmp_path):
    good, bad = with_skipping(job_on(tmp_path, b"\xff\na\nb\xc3\n\x80\nc\n\xe2\x82"))
    assert good == ["a", "c"]
    texts = {1: r"\xff", 3: r"b\xc3", 4: r"\x80", 6: r"\xe2\x82"}
    assert bad == [(f"in.txt, line {n}", shown) for n, shown in texts.items()]


def test_blocks_are_whole_lines_of_about_a_megabyte(tmp_path):
    content = "a line of some length\n" * 120_000
    blocks = job_on(tmp_path, content[:-1], format="blocks", splitSize="1Gi").values()
    assert "".join(blocks) == content
    assert [(block[-1], round(len(block) / 2**20)) for block in blocks[:-1]] == [("\n", 1)] * 2


def test_bytes_are_not_touched(tmp_path):
    content = b"\xef\xbb\xbf\r\n\xff"
    assert job_on(tmp_path, content, format="bytes").values() == [content]


@pytest.mark.parametrize(("format", "records"), [("lines", []), ("files", [""])])
def test_an_empty_file_has_no_lines_or_rows(tmp_path, format, records):
    assert job_on(tmp_path, "", format=format).values() == records


@pytest.mark.parametrize("ending", PACK)
def test_compressed_files_are_read_with_all_their_members(tmp_path, ending):
    job = job_on(tmp_path, PACK[ending](CLEAN.encode()) * 2, f"a.{ending}", splitSize=5)
    assert job.input.splits == 1
    assert job.values() == CLEAN.splitlines() * 2


@pytest.mark.parametrize("ending", PACK)
@pytest.mark.parametrize("keep", [slice(1), slice(-1), slice(-20), slice(3, None)])
def test_a_damaged_archive_is_never_a_shorter_result(tmp_path, ending, keep):
    packed = PACK[ending](b"".join(b"%d\n" % n for n in range(500)))
    with fails(Reason.BAD_INPUT, f"a.{ending}"):
        with_skipping(job_on(tmp_path, packed[keep], f"a.{ending}"))


@pytest.mark.parametrize("ending", PACK)
@pytest.mark.parametrize("at", [0, 20])
def test_damage_in_a_later_member_is_never_a_shorter_result(tmp_path, ending, at):
    whole = PACK[ending](b"line\n" * 50)
    damaged = bytearray(whole)
    damaged[at] ^= 0xFF
    with fails(Reason.BAD_INPUT, f"a.{ending}"):
        job_on(tmp_path, whole + damaged + whole, f"a.{ending}").values()


def test_a_line_may_be_as_long_as_the_limit_and_no_longer(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_RECORD", 200_000)
    assert len(job_on(tmp_path, "a\n" + "x" * 200_000 + "\nb").values()) == 3
    with fails(Reason.LIMIT_EXCEEDED, "line 2", "splitter"):
        job_on(tmp_path, "a\n" + "x" * 200_001 + "\nb").values()


def test_a_whole_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("kreduce.formats.lines.MAX_WHOLE_FILE", 1000)
    with fails(Reason.LIMIT_EXCEEDED, "in.txt", "lines"):
        job_on(tmp_path, "x" * 1001, format="files")
    with fails(Reason.LIMIT_EXCEEDED, "a.gz"):
        job_on(tmp_path, gzip.compress(b"x" * 1001), "a.gz", format="bytes").values()


def test_far_into_a_file_lines_are_numbered_from_a_byte(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_COUNTED", 4)
    places = job_on(tmp_path, "a\n" * 6, splitSize=4).places()
    assert places[3:] == [f"in.txt, line {n}" for n in (4, "1 after byte 8", "2 after byte 8")]


@pytest.mark.parametrize(
    "change",
    [lambda path: path.write_text("a\nb\nc\n"), lambda path: os.utime(path, (1, 1)), os.remove],
)
@pytest.mark.parametrize("while_reading", [False, True])
def test_input_that_changes_fails_the_job(tmp_path, change, while_reading):
    batches = job_on(tmp_path, "a\nb\n").batches()
    if while_reading:
        next(batches)
    change(tmp_path / "in.txt")
    with fails(Reason.INPUT_CHANGED, "in.txt"):
        list(batches)


def test_a_tar_archive_is_named(tmp_path):
    with fails(Reason.BAD_INPUT, "tar archive"):
        job_on(tmp_path, gzip.compress(tarfile.TarInfo("a").tobuf()), "t.tar.gz").values()


def test_the_mark_of_utf8_is_refused_in_a_code_page_but_passes_through_latin1(tmp_path):
    with fails(Reason.BAD_INPUT, "byte order mark"):
        job_on(tmp_path, "\ufeffa", encoding="cp1252").values()
    assert job_on(tmp_path, "\ufeffa", encoding="latin-1").values() == ["ï»¿a"]
