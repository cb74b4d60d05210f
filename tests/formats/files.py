"""A job on one file with given content, and the content of some binary files."""

import io
import tarfile

import pyarrow as pa

from kreduce.model.warnings import take_warnings
from tests.jobs.tasks import Job


def job_on(folder, content, name="in.txt", **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Job(folder, name, **options)


def with_skipping(job):
    """The good records, and the place and text of each bad one."""
    bad = []
    return job.values(lambda error, text: bad.append((error.place, text))), bad


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def as_rows(values):
    return [r for v in values for r in (v.to_pylist() if isinstance(v, pa.RecordBatch) else [v])]


def read_with_warnings(folder, files, **options):
    """The rows of a folder of files, and all that planning and reading warned of."""
    write_files(folder / "in", files)
    take_warnings()
    rows = as_rows(Job(folder, "in", **options).values())
    return rows, " ".join(take_warnings().values())


def arrow_file(table, new_writer, **options):
    with new_writer(file := io.BytesIO(), table.schema, **options) as writer:
        writer.write_table(table, max_chunksize=20)
    return file.getvalue()


def warc_record(block, type="response", url="http://a.test/", more=""):
    kind = "application/http; msgtype=response" if type == "response" else "text/plain"
    head = (
        f"WARC/1.1\r\nWARC-Type: {type}\r\nWARC-Target-URI: {url}\r\n{more}"
        f"WARC-Date: 2025-01-31T00:00:00Z\r\nContent-Type: {kind}\r\n"
        f"Content-Length: {len(block)}\r\n\r\n"
    )
    return head.encode() + block + b"\r\n\r\n"


def tar_of(members):
    """Each member is a name, and its bytes or the name to which it links."""
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.LNKTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()
