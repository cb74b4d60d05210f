"""A job on one file with given content."""

from tests.jobs.tasks import Job


def job_on(folder, content, name="in.txt", **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Job(folder, name, **options)


def with_skipping(job):
    """The good records, and the place and text of each bad one."""
    bad = []
    return job.values(lambda error, text: bad.append((error.place, text))), bad
