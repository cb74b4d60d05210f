"""Jobs that write given rows, and jobs that read an output back."""

import pickle
import uuid
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from tests.tasks import driver

CODE = """
import pickle
import pyarrow as pa
from kreduce import Input, Output, Step

def mapper(path, data):
    for value in pickle.loads(data):
        yield value if isinstance(value, tuple) else (None, value)

outputs = [Output(Step(mapper, source=Input(format="bytes")), {arguments})]
"""


def job_of(*tasks, arguments="", fields=None, **output):
    """Each of `tasks` is what one task yields: rows, tables or pairs."""
    (folder := Path(f"in-{uuid.uuid4().hex}")).mkdir()
    for number, values in enumerate(tasks):
        (folder / f"{number:03}").write_bytes(pickle.dumps(list(values)))
    input = {"paths": [folder.name], "splitSize": 1}
    code = CODE.format(arguments=arguments)
    return driver.Job(Path.cwd(), code, input=input, output=output, **(fields or {}))


def write(*tasks, **options):
    return job_of(*tasks, **options).run()


def parts(folder="out"):
    return sorted(Path(folder).rglob("part-*"))


def files(folder="out"):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path): path.read_bytes() for path in found if "_kreduce-" not in str(path)}


def read_table(path="out", arguments="", fields=None, **input):
    """As a TableStep gets it."""
    code = f"""
        import pyarrow as pa
        from kreduce import Input, Output, TableStep
        outputs = [Output(TableStep(source=Input({arguments})))]
    """
    output = {"path": f"copy-{uuid.uuid4().hex}"}
    job = driver.Job(
        Path.cwd(), code, input={"paths": [path], **input}, output=output, **(fields or {})
    )
    return pa.concat_tables(map(pq.read_table, parts(job.run().output)))


def by_duckdb(query):
    return duckdb.connect().sql(query).to_arrow_table().to_pylist()
