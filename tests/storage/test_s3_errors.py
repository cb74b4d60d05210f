"""Against a small server on loopback that answers as told."""

import errno
import json
import os
import sys
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.sax.saxutils import escape

import pytest

from kreduce.storage import bucket_client, storage_at

KEYS = {
    "AWS_ACCESS_KEY_ID": "the-key-id",
    "AWS_SECRET_ACCESS_KEY": "the-secret",
    "AWS_SESSION_TOKEN": "the-token",
}
STORAGE = storage_at("s3://bucket")


@pytest.fixture
def fake(aws):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, self.headers))
            status, body = server.answers.pop(0)
            body = body.replace("ECHO", f"{self.path} {self.headers}").encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_PUT = do_POST = do_GET

        def do_HEAD(self):
            self.send_response(200 if self.path.endswith((".txt", "/empty")) else 404)
            self.send_header("Content-Length", "0" if self.path.endswith("/empty") else "4")
            self.end_headers()

        def log_message(self, *_):
            pass

    def start(env, *answers):
        url = f"http://127.0.0.1:{server.server_port}"
        places = ("AWS_ENDPOINT_URL", "AWS_METADATA_ENDPOINT", "AWS_ENDPOINT_URL_STS")
        env = {name: value.replace("URL", url) for name, value in env.items()}
        base = {"AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
        aws(dict.fromkeys(places, url) | base | env)
        server.requests, server.answers = [], list(answers)
        return server.requests

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield start
        server.shutdown()


def test_throttling_is_waited_out(fake):
    requests = fake(KEYS, (503, "<Error><Code>SlowDown</Code></Error>"), (429, ""), (200, "data"))
    assert STORAGE.read("s3://bucket/a") == b"data"
    assert len(requests) == 3


@pytest.mark.parametrize(
    "body", ["<Error><Code>Denied</Code>ECHO</Error>", "no: the-key-id the-token"]
)
def test_no_credential_shows_in_an_error(fake, body):
    fake(KEYS, (403, body))
    with pytest.raises(OSError, match=r"403.*AWS_ACCESS_KEY_ID.*s3://bucket/a") as caught:
        STORAGE.read("s3://bucket/a", 0, 1)
    shown = "".join(traceback.format_exception(caught.value))
    assert [secret for secret in KEYS.values() if secret in shown] == []


def test_without_credentials_a_disabled_metadata_service_is_not_asked(fake):
    requests = fake({})
    with pytest.raises(OSError, match="no credentials: set AWS_ACCESS_KEY_ID"):
        STORAGE.read("s3://bucket/a")
    assert requests == []


def test_a_workload_identity_is_exchanged_for_keys(fake, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setitem(sys.modules, "botocore", None)  # as in our image
    (tmp_path / "token").write_text("the-identity")
    env = {
        "AWS_PROFILE": "left-from-a-laptop",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": "URL/identity",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(tmp_path / "token"),
    }
    lent = {"AccessKeyId": "lent", "SecretAccessKey": "s", "Token": "t"}
    keys = json.dumps(lent | {"Expiration": "2999-01-01T00:00:00Z"})
    requests = fake(env, (200, keys), (200, "data"))
    assert STORAGE.read("s3://bucket/a") == b"data"
    assert requests[0][1]["Authorization"] == "the-identity"
    assert "Credential=lent/" in requests[1][1]["Authorization"]


def test_a_public_bucket_needs_no_credentials(fake):
    requests = fake({"AWS_SKIP_SIGNATURE": "true", "AWS_ENDPOINT_URL_S3": "URL/s3"}, (200, "data"))
    assert STORAGE.read("s3://bucket/a") == b"data"
    assert [(path, headers["Authorization"]) for path, headers in requests] == [
        ("/s3/bucket/a", None)
    ]


def test_a_public_bucket_in_another_region_stands_beside_a_private_one(fake):
    own = {"BUCKET_OPEN_DATA_AWS_SKIP_SIGNATURE": "true", "BUCKET_FAR_AWS_REGION": "eu-north-1"}
    requests = fake(KEYS | own, *[(200, "data")] * 3)
    for bucket in ("open.data", "far", "near"):
        STORAGE.read(f"s3://{bucket}/a")
    public, far, near = (headers["Authorization"] for _, headers in requests)
    assert public is None
    assert ("/eu-north-1/" in far, "/us-east-1/" in near) == (True, True)


def test_the_own_server_of_a_bucket_comes_before_every_common_one(fake):
    own = {"BUCKET_B_AWS_ENDPOINT_URL": "URL/own", "BUCKET_B_AWS_SKIP_SIGNATURE": "false"}
    requests = fake(KEYS | own | {"AWS_ENDPOINT_URL_S3": "URL/common"}, (200, "data"))
    STORAGE.read("s3://b/a")
    ((path, headers),) = requests
    assert (path, "the-key-id" in headers["Authorization"]) == ("/own/b/a", True)


WORDS = ["part-00403", "redirects.log", "orange.txt", "necessary privileges", "SlowDown"]
WORDS += ["NoSuchBucket", "InvalidCertificate", "InvalidContentType", "empty path segment"]
WORDS += ["HTTP error", "status code: 503", "{a}<Code>SlowDown</Code>", "a/latest/api/token"]


@pytest.mark.parametrize("key", WORDS)
def test_the_words_of_a_key_do_not_decide_what_an_error_means(fake, key):
    fake(KEYS, (400, "<Error><Code>RequestTimeout</Code></Error>"), (400, ""))
    for meaning in (errno.EHOSTUNREACH, errno.EINVAL):
        with pytest.raises(OSError, match=r"Bad Request|RequestTimeout") as caught:
            STORAGE.read(f"s3://b/{key}", 9)
        assert (caught.value.errno, "AWS_" in str(caught.value)) == (meaning, False)


@pytest.mark.parametrize("key", WORDS)
def test_a_key_that_is_missing_or_forbidden_is_so_whatever_its_words(fake, key):
    echo = f"<Key>{escape(key)}</Key></Error>"
    fake(
        KEYS, (404, f"<Error><Code>NoSuchKey</Code>{echo}"), (403, f"<Error><Code>No</Code>{echo}")
    )
    for meaning in (errno.ENOENT, errno.EACCES):
        with pytest.raises(OSError, match=r"No such object|403 Forbidden") as caught:
            STORAGE.read(f"s3://b/{key}")
        assert caught.value.errno == meaning


def test_a_server_that_speaks_no_tls_is_not_waited_for(fake, monkeypatch):
    monkeypatch.setattr(bucket_client, "RETRY_SECONDS", 0)
    fake(KEYS)
    fake(KEYS | {"AWS_ENDPOINT_URL": os.environ["AWS_ENDPOINT_URL"].replace("http", "https")})
    with pytest.raises(OSError, match="the TLS handshake failed"):
        STORAGE.read("s3://b/a")


def test_an_empty_object_with_keys_below_it_is_their_folder(fake):
    facts = "<Size>4</Size><LastModified>2020-01-01T00:00:00Z</LastModified><ETag>1</ETag>"
    below = f"<ListBucketResult><Contents><Key>empty/a</Key>{facts}</Contents></ListBucketResult>"
    fake(KEYS, (200, below), (200, "<ListBucketResult/>"), (403, ""))
    assert [STORAGE.stat("s3://b/empty").is_folder for _ in range(3)] == [True, False, False]


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("AWS_ENDPOINT_URL", "127.0.0.1:1", "AWS_ENDPOINT_URL is no URL"),
        ("AWS_ENDPOINT_URL", '"URL"', "AWS_ENDPOINT_URL is no URL"),
        ("AWS_ACCESS_KEY_ID", "key\n", "AWS_ACCESS_KEY_ID starts or ends"),
        ("AWS_SESSION_TOKEN", "two\nlines", "a stray character"),
    ],
)
def test_a_malformed_setting_is_an_ordinary_error(fake, name, value, said):
    requests = fake(KEYS | {name: value})
    with pytest.raises(OSError, match=said):
        STORAGE.read("s3://b/a")
    assert requests == []


def test_a_key_with_two_slashes_does_not_hide_those_beside_it(fake):
    keys = ["in/a.txt", "in/logs//x", "in/z.txt"]
    facts = "<Size>4</Size><LastModified>2020-01-01T00:00:00Z</LastModified><ETag>1</ETag>"
    found = "".join(f"<Contents><Key>{key}</Key>{facts}</Contents>" for key in keys)
    fake(KEYS, *[(200, f"<ListBucketResult>{found}</ListBucketResult>")] * 9)
    assert [entry.path for entry in STORAGE.walk("s3://b/in")] == [f"s3://b/{key}" for key in keys]
    assert STORAGE.names("s3://b/in") == ["a.txt", "logs", "z.txt"]
    with pytest.raises(OSError, match=r"rename it, or leave it out by a glob.*logs//x"):
        STORAGE.read("s3://b/in/logs//x")


@pytest.mark.parametrize(
    "half", ["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_WEB_IDENTITY_TOKEN_FILE"]
)
def test_half_a_workload_identity_does_not_lead_to_the_metadata_service(fake, half):
    requests = fake({half: "URL"})
    with pytest.raises(OSError, match="no credentials"):
        STORAGE.read("s3://bucket/a")
    assert requests == []
