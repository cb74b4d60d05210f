"""Jobs that copy what they read, run in the test's own process."""

import io
import json
import tarfile
import zipfile

from tests.tables.jobs import HEAD, table_in
from tests.tasks.driver import Job

PAIRS = """
output_format = "jsonl"
def mapper(path, record):
    yield path, record.decode() if isinstance(record, bytes) else record
"""


def job_on(folder, code, *paths, options=None, **fields):
    input = {"paths": list(paths), **(options or {})}
    return Job(folder, HEAD + code, input=input, output={"overwrite": True}, **fields)


def pairs_in(output):
    parts = sorted(output.glob("part-*"))
    rows = (json.loads(line) for part in parts for line in part.read_text().splitlines())
    return [(row["key"], row["value"]) for row in rows]


def pairs(folder, *paths, max_bad_files=0, **options):
    job = job_on(folder, PAIRS, *paths, options=options, maxBadFiles=max_bad_files)
    return pairs_in(job.run().output)


def table(folder, *paths, input="", **options):
    """`input` has the arguments of the job's Input."""
    code = f"outputs = [Output(TableStep(source=Input({input})))]"
    return table_in(job_on(folder, code, *paths, options=options).run().output)


def zip_of(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def tar_of(members, codec=""):
    """A member is its content, or a TarInfo."""
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=f"w:{codec}") as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            if isinstance(content, tarfile.TarInfo):
                content.name = name
                archive.addfile(content)
                continue
            data = content.encode() if isinstance(content, str) else content
            (info := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()
