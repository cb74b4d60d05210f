"""S3 may answer 200 to a request that it has not carried out, and some servers lack bulk delete."""

import errno

import pytest

from kreduce.storage import Entry, bucket_client, is_away, storage_at
from kreduce.storage.bucket_files import UPLOAD_PART
from tests.command import kreduce
from tests.jobs.tasks import Job
from tests.storage.test_s3_jobs import content


def error(code):
    return b"<Error><Code>%s</Code><Message>No</Message></Error>" % code.encode()


@pytest.fixture(autouse=True)
def short_retries(monkeypatch):
    monkeypatch.setattr(bucket_client, "RETRY_SECONDS", 0)


def answer(proxy, method, word, fault, times=1000):
    """Answers these requests in the server's place. Returns the list of their targets."""
    answered = []

    def on_request(asked, target):
        if asked == method and word in target and len(answered) < times:
            answered.append(target)
            return fault
        return None

    proxy.on_request = on_request
    return answered


@pytest.mark.parametrize("body", [b"", b"  \n", error("ServiceUnavailable")])
@pytest.mark.parametrize("name", ["part-00000", "part-00001", "_SUCCESS"])
def test_a_commit_counts_a_copy_only_once_it_has_happened(bucket, proxy, tmp_path, body, name):
    """The first part replaces one of its size. The other two first become copies of the fence."""
    output = {"path": f"{bucket}/out", "overwrite": True}
    Job(tmp_path, output=output).stage([("k", 0)], [("l", 0)]).commit()
    job = Job(tmp_path, output=output).stage([("k", 1)])
    answer(proxy, "PUT", f"/out/{name}", (200, body))
    with pytest.raises(OSError, match="accepts a copy, but does not make it") as caught:
        job.commit()
    assert is_away(caught.value)
    now = content(f"{bucket}/out")
    assert "_SUCCESS" not in now or (now["part-00000"], now["part-00001"]) == (b"k\t0\n", b"l\t0\n")
    proxy.on_request = lambda *_: None
    job.commit()
    assert content(f"{bucket}/out") == {"part-00000": b"k\t1\n", "_SUCCESS": b""}


def test_a_marker_that_was_not_copied_is_copied_again(bucket, proxy, tmp_path):
    job = Job(tmp_path, output={"path": f"{bucket}/out"}).stage([("k", 1)])
    answered = answer(proxy, "PUT", "/out/_SUCCESS", (200, b""), times=2)
    job.commit()
    assert (len(answered), sorted(content(f"{bucket}/out"))) == (2, ["_SUCCESS", "part-00000"])


@pytest.mark.parametrize("size", [0, 3, UPLOAD_PART + 1])
def test_a_copy_that_changes_nothing_over_its_equal_is_no_failure(bucket, proxy, size):
    """As when a copy is made twice in one second. A large file's ETag is no digest of it."""
    storage = storage_at(bucket)
    with storage.create(f"{bucket}/new") as file:
        file.write(bytes(size))
    storage.write(f"{bucket}/old", bytes(size))
    answer(proxy, "PUT", "/old", (200, b""))
    storage.place(storage.stat(f"{bucket}/new"), f"{bucket}/old")
    assert storage.read(f"{bucket}/old") == bytes(size)


@pytest.mark.parametrize(
    ("body", "meaning"),
    [
        (error("SlowDown"), errno.EHOSTUNREACH),
        (error("InternalError"), errno.EHOSTUNREACH),
        (b"<Error><Code>AccessDenied</Code><Key>SlowDown</Key></Error>", errno.EACCES),
    ],
)
def test_an_error_in_the_body_of_a_200_means_what_its_code_says(bucket, proxy, body, meaning):
    storage = storage_at(bucket)
    storage.write(f"{bucket}/a", b"a")
    answer(proxy, "PUT", "/b", (200, body))
    with pytest.raises(OSError, match=r"SlowDown|InternalError|AccessDenied") as caught:
        storage.place(Entry(f"{bucket}/a"), f"{bucket}/b")
    assert caught.value.errno == meaning


@pytest.mark.parametrize("name", ["big", "SlowDown"])
@pytest.mark.parametrize("body", [b"", error("EntityTooSmall"), error("InternalError")])
def test_an_upload_whose_end_fails_under_a_200_has_failed(bucket, proxy, name, body):
    answer(proxy, "POST", "uploadId=", (200, body))
    with (
        pytest.raises(OSError, match=r"accepts an upload|InternalError") as caught,
        storage_at(bucket).create(f"{bucket}/{name}") as file,
    ):
        file.write(bytes(UPLOAD_PART + 1))
    assert is_away(caught.value)


@pytest.mark.parametrize("word", ["SlowDown", "InternalError"])
def test_a_key_may_hold_the_name_of_an_error(bucket, word):
    storage, folder = storage_at(bucket), f"{bucket}/{word}"
    with storage.create(f"{folder}/big") as file:
        file.write(bytes(UPLOAD_PART + 1))
    storage.place(storage.stat(f"{folder}/big"), f"{folder}/copy")
    assert [entry.size for entry in storage.walk(folder)] == [UPLOAD_PART + 1] * 2
    storage.remove_tree(folder)
    assert list(storage.walk(folder)) == []


@pytest.mark.parametrize(
    "refusal", [(400, error("InvalidArgument")), 404, 405, 501, 200, (200, error("MalformedXML"))]
)
def test_files_go_one_by_one_if_a_bulk_delete_fails(bucket, proxy, refusal):
    storage = storage_at(bucket)
    for name in "abc":
        storage.write(f"{bucket}/{name}", b"x")
    answered = answer(proxy, "POST", "?delete", refusal)
    storage.remove(f"{bucket}/a")
    storage.remove_tree(bucket)
    assert (len(answered), list(storage.walk(bucket))) == (1, [])


def test_a_key_that_a_bulk_delete_leaves_is_named(bucket, proxy):
    storage, key = storage_at(bucket), f"{bucket.split('/', 3)[3]}/kept".encode()
    storage.write(f"{bucket}/kept", b"x")
    left = b"<Error><Key>%s</Key><Code>AccessDenied</Code><Message>No</Message></Error>" % key
    faults = {"POST": (200, b"<DeleteResult>%s</DeleteResult>" % left), "DELETE": 403}
    proxy.on_request = lambda method, _: faults.get(method)
    with pytest.raises(OSError, match=r"403 Forbidden.*/kept"):
        storage.remove_tree(bucket)


def test_a_job_replaces_its_output_on_a_server_with_no_bulk_delete(bucket, proxy, tmp_path):
    storage_at(bucket).write(f"{bucket}/in", b"to be\n")
    for name in ("_SUCCESS", "part-00007"):
        storage_at(bucket).write(f"{bucket}/out/{name}", b"")
    answer(proxy, "POST", "?delete", (400, error("NotImplemented")))
    flags = ["-o", f"{bucket}/out", "--overwrite", f"--set=storage.scratch={bucket}/scratch"]
    kreduce("run", "wordcount", f"{bucket}/in", *flags, "--reducers=1", cwd=tmp_path)
    left = {entry.path.removeprefix(bucket) for entry in storage_at(bucket).walk(bucket, bool)}
    assert left == {"/in", "/out/_SUCCESS", "/out/part-00000"}
