"""A file behind a URL, from servers that do and do not take ranges."""

import gzip
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kreduce.model.reasons import Reason
from kreduce.storage import is_away, readable_at
from tests.cache import runs
from tests.jobs.tasks import fails
from tests.sources.jobs import PAIRS, job_on, pairs, pairs_in, table, zip_of
from tests.sources.test_archives import parquet

LINES = [f"line {n}" for n in range(3000)]
TEXT = "".join(f"{line}\n" for line in LINES).encode()
KINDS = ["ranges", "whole", "chunked"]  # the last tells neither a size nor a version


class Handler(BaseHTTPRequestHandler):
    encoding = "identity"

    def do_GET(self):
        site, content = self.server, self.server.files.get(self.path)
        if not isinstance(content, bytes):
            return self.send_error(content or 404)
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        headers, status = {"ETag": f'"{hash(content)}"'}, 200
        if content.startswith(b"\x1f\x8b"):
            self.encoding = "gzip"
        if asked and site.kind == "ranges":
            start, whole = int(asked[1]), len(content)
            content = content[start : int(asked[2]) + 1]
            told = f"{start}-{start + len(content) - 1}" if content else "*"
            headers["Content-Range"], status = f"bytes {told}/{whole}", 206 if content else 416
        self.send_response(status)
        headers["Content-Length"] = len(content)
        for name, value in headers.items() if site.kind != "chunked" else ():
            self.send_header(name, value)
        self.send_header("Content-Encoding", self.encoding)
        self.end_headers()
        self.wfile.write(content[: site.breaks_at])
        return None

    def log_message(self, *_):
        pass


@pytest.fixture
def site(request):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.kind, server.files = getattr(request, "param", "ranges"), {}
        server.url, server.breaks_at = f"http://127.0.0.1:{server.server_port}", None
        server.handle_error = lambda *_: None  # a reader may hang up when it has enough
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("site", KINDS, indirect=True)
def test_a_file_is_cut_only_if_the_server_takes_ranges(tmp_path, site):
    site.files = {"/a%20b.txt?sig=secret": TEXT, "/empty": b""}
    paths = f"{site.url}/a b.txt?sig=secret", f"{site.url}/empty"
    job = job_on(tmp_path, PAIRS, *paths, options={"splitSize": 5000}).run()
    assert pairs_in(job.output) == [(f"{site.url}/a b.txt", line) for line in LINES]
    assert (len(job.results["map-1"]) > 2) == (site.kind == "ranges")


@pytest.mark.parametrize("site", KINDS, indirect=True)
def test_formats_codecs_and_archives_are_known_by_the_url_s_path(tmp_path, site):
    site.files = {
        "/a.parquet?x=1": parquet(id=["1"]),
        "/a.parquet?x=2": parquet(id=["2"]),
        "/b.csv.gz": gzip.compress(b"id\nthree\n"),
        "/unasked.csv": gzip.compress(b"id\nmore\n"),
        "/c.zip?sig=1": zip_of({"a.csv": "id\nfour\n", "read me.txt": "no table"}),
    }
    paths = (site.url + path.replace(".zip", ".zip/*.csv") for path in site.files)
    assert table(tmp_path, *paths)["id"].to_pylist() == ["1", "2", "three", "more", "four"]


@pytest.mark.parametrize("site", KINDS, indirect=True)
def test_a_file_that_changes_fails_the_job_and_is_never_reused(tmp_path, site):
    site.files = {"/a?sig=secret": b"old\n"}
    input = {"paths": [f"{site.url}/a?sig=secret"]}
    runs.run(tmp_path, PAIRS, input=input)
    assert runs.run(tmp_path, PAIRS, input=input).ran == []
    assert not any(b"secret" in file.read_bytes() for file in runs.cached_files(tmp_path))
    site.files["/a?sig=secret"] = b"new\n"
    assert pairs_in(runs.run(tmp_path, PAIRS, input=input).output) == [(f"{site.url}/a", "new")]
    job = job_on(tmp_path, PAIRS, *input["paths"])
    job.after = lambda stage: site.files.update({"/a?sig=secret": b"odd\n"})
    with fails(Reason.INPUT_CHANGED, f"{site.url}/a changed"):
        job.run()


@pytest.mark.parametrize(
    ("answer", "reason", "words"),
    [
        (404, Reason.INPUT_NOT_FOUND, "the server has no"),
        (403, Reason.STORAGE_ERROR, "not expired"),
        (503, Reason.STORAGE_AWAY, "503"),
        (b"<!DOCTYPE html><p>Log in", Reason.STORAGE_ERROR, "a web page"),
    ],
)
def test_a_server_s_refusal_is_told_without_the_signature(tmp_path, site, answer, reason, words):
    site.files = {"/a.csv?sig=secret": answer}
    with fails(reason, f"{site.url}/a.csv", words) as caught:
        pairs(tmp_path, f"{site.url}/a.csv?sig=secret")
    assert "secret" not in caught.value.message


def test_a_password_in_a_url_is_refused_and_not_shown(tmp_path, site):
    with fails(Reason.STORAGE_ERROR, f"{site.url}/a: a URL with a user's name"):
        pairs(tmp_path, site.url.replace("//", "//ann:secret@") + "/a")


@pytest.mark.parametrize("site", KINDS[:2], indirect=True)
def test_a_server_that_breaks_off_or_is_gone_is_storage_that_is_away(tmp_path, site):
    site.files, site.breaks_at = {"/a": TEXT}, 1000
    with fails(Reason.STORAGE_AWAY, f"{site.url}/a"):
        pairs(tmp_path, f"{site.url}/a")
    site.shutdown()
    site.server_close()
    with pytest.raises(OSError, match="refused") as caught:
        readable_at(site.url).stat(f"{site.url}/a")
    assert is_away(caught.value)
