"""A job on one file with given content."""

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
