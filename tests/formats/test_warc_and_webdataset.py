"""The two formats whose records are dicts that hold bytes."""

import gzip
import zlib

import pyarrow as pa
import pytest

from kreduce.model.reasons import Reason
from tests.formats.files import job_on, tar_of, warc_record, with_skipping
from tests.jobs.tasks import fails

PAGE = b"".join(b"<p>%d</p>" % n for n in range(3000))
GZIP, CHUNKED = "Content-Encoding: gzip", "Transfer-Encoding: chunked"


def response(header, body, **options):
    return warc_record(b"HTTP/1.1 200 OK\r\n%b\r\n\r\n%b" % (header.encode(), body), **options)


def chunked(body):
    chunks = [body[:9], body[9:], b""]
    return b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks)


def warc_job(folder, *records):
    return job_on(folder, b"".join(map(gzip.compress, records)), "a.warc.gz", format="warc")


def test_a_warc_record_has_its_headers_and_its_payload(tmp_path):
    first = response("Vary: a\r\nVary: b", b"page", url="<http://a.test/>")
    page, text = warc_job(tmp_path, first, warc_record(b"words", "conversion")).values()
    assert page.pop("headers")["WARC-Type"] == "response"
    assert page == {
        "type": "response",
        "url": "http://a.test/",
        "date": "2025-01-31T00:00:00Z",
        "http_headers": {":status": "200", "Vary": "a, b"},
        "body": b"page",
    }
    assert (text["type"], text["http_headers"], text["body"]) == ("conversion", {}, b"words")


def test_a_body_is_decoded_unless_it_only_claims_to_be_encoded(tmp_path):
    bodies = [
        (f"{CHUNKED}\r\n{GZIP}", chunked(gzip.compress(PAGE))),
        ("content-encoding: X-GZIP", gzip.compress(PAGE) + b"\n"),
        ("Content-Encoding: deflate", zlib.compress(PAGE)),
        ("Content-Encoding: deflate", zlib.compress(PAGE, wbits=-15)),
        ("Content-Encoding: br", pa.compress(PAGE, "brotli", asbytes=True)),
        ("Content-Encoding: zstd", pa.compress(PAGE, "zstd", asbytes=True)),
        (f"{CHUNKED}\r\n{GZIP}", PAGE),
        ("Content-Encoding: UTF-8", PAGE),
    ]
    records = warc_job(tmp_path, *(response(*each) for each in bodies)).values()
    assert [record["body"] == PAGE for record in records] == [True] * len(bodies)


def test_a_body_that_breaks_off_or_explodes_is_one_bad_record(tmp_path):
    halves = [(GZIP, gzip.compress(PAGE)[:3000]), (CHUNKED, chunked(PAGE)[:3000])]
    bomb = response(GZIP, gzip.compress(bytes(1 << 20)) * 65)
    marked = [response(*half, more="WARC-Truncated: length\r\n") for half in halves]
    job = warc_job(tmp_path, *(response(*half) for half in halves), bomb, *marked)
    records, bad = with_skipping(job)
    assert bad == [(f"a.warc.gz, record {n}", "http://a.test/") for n in (1, 2, 3)]
    assert [r["body"][:2900] for r in records] == [PAGE[:2900]] * 2
    with fails(Reason.BAD_INPUT, "64Mi", "maxBadRecords"):
        warc_job(tmp_path, bomb).values()


def test_a_warc_file_that_is_cut_short_or_has_a_wrong_length_is_refused(tmp_path):
    record = response("A: b", b"page")
    cuts = [record + record[:size] for size in range(1, len(record), 6)]
    for content in [b"", *cuts, record.replace(b"page", b"longer page") + record]:
        with fails(Reason.BAD_INPUT, "not a whole WARC file"):
            with_skipping(job_on(tmp_path, content, "a.warc", format="warc"))


def test_a_sample_is_the_members_that_share_a_name(tmp_path):
    names = ["README", "v1.0/a.JPG", "v1.0/._a.cls", "v1.0/a.seg.png", "b.cls", "c.cls", "c.cls"]
    content = tar_of([*((name, name.encode()) for name in names), ("d.cls", "b.cls")])
    samples, bad = with_skipping(job_on(tmp_path, content, "a.tar", format="webdataset"))
    assert samples == [
        {"__key__": "v1.0/a", "jpg": b"v1.0/a.JPG", "seg.png": b"v1.0/a.seg.png"},
        {"__key__": "b", "cls": b"b.cls"},
    ]
    assert bad == [("a.tar, record 3", "c"), ("a.tar, record 4", "d")]


@pytest.mark.parametrize("size", [0, 100, 512, 600, 1024, 1100, 2048, 2100, None])
def test_a_shard_that_is_cut_short_or_damaged_is_refused(tmp_path, size):
    whole = tar_of([("a.cls", bytes(512)), ("b.cls", bytes(512))])
    content = whole.replace(b"b.cls", b"x.cls") if size is None else whole[:size]
    with fails(Reason.BAD_INPUT, "not a whole tar file"):
        with_skipping(job_on(tmp_path, content, "a.tar", format="webdataset"))


def test_a_shard_whose_samples_are_scattered_is_refused(tmp_path):
    content = tar_of((name, b"") for name in ["a.cls", "b.cls", "a.jpg", "b.jpg"])
    with fails(Reason.BAD_INPUT, "--sort=name"):
        job_on(tmp_path, content, "a.tar", format="webdataset").values()
