import hashlib
import io

import pyarrow.parquet as pq
import pytest

from kreduce.model.reasons import Reason
from kreduce.storage import storage_at
from tests.books import BOOKS, WORDCOUNT, needs_books
from tests.command import kreduce
from tests.jobs.tasks import Job, fails


def content(folder):
    storage = storage_at(folder)
    files = (entry for entry in storage.entries(folder, bool) if not entry.is_folder)
    return {entry.name: storage.read(entry.path) for entry in files}


@needs_books
def test_a_job_wholly_on_s3_gives_the_checksum_and_leaves_nothing(bucket, tmp_path):
    storage = storage_at(bucket)
    for book in BOOKS.iterdir():
        storage.write(f"{bucket}/books/{book.name}", book.read_bytes())
    flags = ["--workers", 2, "--reducers", 3, "--split-size", "300Ki"]
    flags += ["--set", f"storage.scratch={bucket}/scratch", "-o", f"{bucket}/out"]
    kreduce("run", "wordcount", f"{bucket}/b*/pg-*.txt", *flags, cwd=tmp_path)
    files = content(f"{bucket}/out")
    assert sorted(files) == ["_SUCCESS", "part-00000", "part-00001", "part-00002"]
    lines = sorted(b"".join(files.values()).splitlines(True))
    assert hashlib.sha256(b"".join(lines)).hexdigest() == WORDCOUNT
    assert storage.stat(f"{bucket}/scratch") is None
    assert not any(
        e.is_folder and storage.stat(e.path) for e in storage.entries(f"{bucket}/out", bool)
    )
    assert list(tmp_path.iterdir()) == []


def test_parquet_is_written_to_s3_and_read_back(bucket, tmp_path):
    output = {"path": f"{bucket}/out", "format": "parquet"}
    Job(tmp_path, output=output).stage([], [("a", 1)]).commit()
    empty = pq.read_table(io.BytesIO(content(f"{bucket}/out")["part-00000.parquet"]))
    assert empty.column_names == ["key", "value"]
    job = Job(tmp_path, f"{bucket}/out/", format="rows", splitSize=200)
    assert job.values() == [{"key": "a", "value": 1}]
    with fails(Reason.OUTPUT_EXISTS):
        Job(tmp_path, output=output)


def test_a_job_wholly_in_azure_replaces_its_output_and_uses_its_cache(container, tmp_path):
    storage, out = storage_at(container), f"{container}/out"
    storage.write(f"{container}/in/a.txt", b"to be or not to be\n")
    flags = ["-o", out, "--overwrite", f"--cache={container}/cache"]
    kreduce("run", "wordcount", f"{container}/in", *flags, "--reducers=3", cwd=tmp_path)
    storage.write(f"{container}/in/b.txt", b"be\n")
    kreduce("run", "wordcount", f"{container}/*n/*.txt", *flags, "--reducers=1", cwd=tmp_path)
    assert content(out) == {"_SUCCESS": b"", "part-00000": b"be\t3\nnot\t1\nor\t1\nto\t2\n"}
    again = kreduce("run", "wordcount", f"{container}/in", *flags, "--reducers=1", cwd=tmp_path)
    assert "reused" in again.stderr


def test_google_storage_is_pointed_to_its_s3_interface(aws, tmp_path):
    aws({"AWS_EC2_METADATA_DISABLED": "true"})
    said = kreduce("run", "wordcount", "gs://logs/day", cwd=tmp_path, status=1).stderr
    assert "BUCKET_LOGS_AWS_ENDPOINT_URL=" in said


def test_an_object_replaced_by_one_of_its_size_is_noticed(bucket, tmp_path):
    storage_at(bucket).write(f"{bucket}/in", b"one\n")
    job = Job(tmp_path, bucket)
    storage_at(bucket).write(f"{bucket}/in", b"two\n")
    with fails(Reason.INPUT_CHANGED, f"{bucket}/in"):
        job.values()


@pytest.mark.parametrize("path", ["s3://kreduce/nothing/*.txt", "s3://kreduce/nothing"])
def test_a_missing_prefix_is_named(bucket, tmp_path, path):
    with fails(Reason.INPUT_NOT_FOUND, path):
        Job(tmp_path, path)
