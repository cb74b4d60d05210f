"""Parts of a limited size, and those of a job's own writer."""

import gzip
import random
import zipfile
from pathlib import Path

import pyarrow as pa
import pytest

from kreduce import testing
from kreduce.model.reasons import Reason
from tests.jobs.tasks import fails
from tests.outputs.jobs import parts, read_table, write
from tests.tasks.driver import Job, write_input

SIZE = 32 << 10


@pytest.mark.parametrize(
    ("format", "compression"),
    [*((f, None) for f in ("jsonl", "csv", "parquet", "xlsx")), ("jsonl", "zstd"), ("csv", "gzip")],
)
def test_parts_end_at_about_max_size_and_keep_the_order(format, compression):
    chance = random.Random(0)
    rows = [{"n": n, "text": chance.randbytes(30).hex()} for n in range(6000)]
    tasks = rows[:3000], [], [pa.Table.from_pylist(rows[3000:])]
    write(*tasks, format=format, compression=compression, maxSize=SIZE)
    sizes = [part.stat().st_size for part in parts()]
    assert max(sizes) < 1.4 * SIZE
    assert sum(size < 0.7 * SIZE for size in sizes) <= 2  # each task's last
    assert [part.name[:10] for part in parts()] == [f"part-{n:05}" for n in range(len(sizes))]
    assert list(map(int, read_table()["n"].to_pylist())) == list(range(6000))


def test_each_folder_of_a_partitioned_output_rolls_over():
    rows = [{"p": n % 2, "n": n} for n in range(12)]
    write(rows[:6], rows[6:], arguments="partition_by=['p'], max_size=4")
    assert [part.read_text() for part in parts("out/p=1")] == [
        f'{{"n":{n}}}\n' for n in range(1, 12, 2)
    ]


WRITER = """
import io
from kreduce import Output, Step

def mapper(path, line):
    yield line, len(line)

def write(file, pairs):
    text = io.TextIOWrapper(file, write_through=True)
    text.write("<")
    for key, value in pairs:
        text.write(f"{key}:{value}")
    text.write(">")

outputs = [Output(Step(mapper), writer=write, extension="xml", %s)]
"""


def test_a_writer_writes_each_part(tmp_path):
    write_input(tmp_path, ["a", "bb", "c"], [], ["d"])
    Job(
        tmp_path, WRITER % "max_size=6", input={"splitSize": 7}, output={"compression": "gzip"}
    ).run()
    found = {part.name: gzip.decompress(part.read_bytes()) for part in parts()}
    texts = b"<a:1bb:2>", b"<c:1>", b"<d:1>"
    assert found == {f"part-0000{n}.xml.gz": text for n, text in enumerate(texts)}
    Path("job.py").write_text(WRITER % "max_size=6")
    assert testing.run("job.py", ["a"]) == [("a", 1)]


def test_a_cache_knows_the_writer(tmp_path):
    write_input(tmp_path, ["a"])
    for mark, runs in ("<", 1), ("<", 0), ("[", 1):
        code = (WRITER % "").replace('"<"', repr(mark))
        job = Job(tmp_path, code, output={"overwrite": True}, cache="cache").run()
        assert [part.read_text() for part in parts()] == [f"{mark}a:1>"]
        assert len(job.results["map-1"]) == runs


def test_after_a_table_step_a_writer_gets_tables_and_may_seek(tmp_path):
    Path("in.csv").write_text("city,n\nOslo,1\nLima,2\nOslo,3\n")
    code = """
        import zipfile, pyarrow as pa
        from kreduce import Output, TableStep
        def write(file, tables):
            with file, zipfile.ZipFile(file, "w") as archive:
                archive.writestr("n", ",".join(pa.concat_tables(tables)["n"].to_pylist()))
        outputs = [Output(TableStep(), writer=write, extension=".zip", partition_by=["city"])]
    """
    Job(tmp_path, code, input={"paths": ["in.csv"]}).run()
    assert [zipfile.ZipFile(part).read("n") for part in parts()] == [b"2", b"1,3"]


@pytest.mark.parametrize(
    ("arguments", "reason", "problem"),
    [
        ("writer=lambda file, pairs: next(pairs)", Reason.JOB_ERROR, "before it had taken all"),
        ("writer=lambda file, pairs: 1 / 0", Reason.JOB_ERROR, "raised ZeroDivisionError"),
        ("writer=lambda pairs: 1", Reason.INVALID_JOB, "writer(file, pairs)"),
        ("writer=print, format='csv'", Reason.INVALID_JOB, "in place of `format`"),
        ("writer=print, extension='/../a'", Reason.INVALID_JOB, "`extension`"),
        ("extension='.a'", Reason.INVALID_JOB, "is for a `writer`"),
        ("max_size='1 GB'", Reason.INVALID_JOB, "`max_size`"),
    ],
)
def test_slips_are_named(arguments, reason, problem):
    with fails(reason, problem):
        write([{"a": 1}, {"a": 2}], arguments=arguments)
