"""Runs a job on tables in the test's own process."""

import textwrap

import pyarrow as pa
import pyarrow.parquet as pq

from tests.tasks.driver import Job

HEAD = """
import pyarrow as pa, pyarrow.compute as pc
import kreduce
from kreduce import Input, Output, Repeat, Step, TableStep, to
"""


def write(folder, files):
    """Each file is a table, or the text of another format."""
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content)
        else:
            pq.write_table(pa.table(content), path, row_group_size=1000)


def job_on(folder, code, files, options=None, **fields):
    """The first folder in a file's name is its input."""
    write(folder, files)
    names = {name.split("/")[0] for name in files}
    inputs = {name: {"paths": [name], **(options or {})} for name in names}
    return Job(folder, HEAD + textwrap.dedent(code), inputs=inputs, **fields)


def table_in(folder):
    return pa.concat_tables(pq.ParquetFile(path).read() for path in sorted(folder.glob("part-*")))


def run(folder, code, files, options=None, **fields):
    return table_in(job_on(folder, code, files, options, **fields).run().output)
