"""A folder may also exist as an empty object of its name, as blobfuse makes one."""

import pytest
from obstore.store import AzureStore

from kreduce.model.reasons import Reason
from kreduce.storage import storage_at
from tests.azure import CONTAINER
from tests.command import kreduce
from tests.jobs.tasks import Job, fails
from tests.storage.test_listing import listed, make
from tests.storage.test_s3_jobs import content

LABEL = {"hdi_isfolder": "true"}


def mark(folder, *names, attributes=LABEL):
    store = AzureStore(CONTAINER, client_options={"allow_http": True})
    for name in names:
        store.put(f"{folder.split('/', 3)[3]}/{name}", b"", attributes=attributes)


@pytest.mark.parametrize("attributes", [LABEL, {}])
def test_a_marked_folder_is_read_and_an_empty_file_stays_a_file(container, attributes):
    make(container, "in/a/x", "in/a.txt", "in/b/c/y", "in/hidden/_x")
    mark(container, "in", "in/a", "in/b", "in/b/c", "in/hidden", attributes=attributes)
    mark(container, "in/vacant")
    storage_at(container).write(f"{container}/in/empty", b"")
    everything = "in/a.txt, in/a/x, in/b/c/y, in/empty"
    globs = dict.fromkeys(["in", "in/", "in/*", "i*", "in/**", "**/*"], everything)
    globs |= {"*/b": "in/b/c/y", "*/b/c/*": "in/b/c/y", "in/{a,empty}": "in/a/x, in/empty"}
    assert {glob: listed(container, glob) for glob in globs} == globs
    assert storage_at(container).names(f"{container}/in").count("a") == 1
    with fails(Reason.INPUT_NOT_FOUND, "in/vacant"):
        listed(container, "in/vacant")


def test_a_job_reads_a_marked_folder_and_writes_to_one(container, tmp_path):
    storage_at(container).write(f"{container}/in/day=1/a", b"be\n")
    mark(container, "in", "in/day=1", "out")
    command = ["run", "wordcount", f"{container}/in", "-o", f"{container}/out", "--reducers=1"]
    kreduce(*command, cwd=tmp_path)
    assert content(f"{container}/out") == {"_SUCCESS": b"", "part-00000": b"be\t1\n"}


def test_an_output_with_marked_partitions_is_replaced_only_with_overwrite(container, tmp_path):
    make(container, "out/a=1/b=2/part-00000")
    mark(container, "out", "out/a=1", "out/a=1/b=2", attributes={})
    with fails(Reason.OUTPUT_EXISTS, "--overwrite"):
        Job(tmp_path, output={"path": f"{container}/out"})
    Job(tmp_path, output={"path": f"{container}/out", "overwrite": True}).stage([("k", 1)]).commit()
    assert listed(container, "out/**/part-*") == "out/part-00000"
