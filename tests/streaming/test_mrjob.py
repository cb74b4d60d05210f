"""mrjob's jobs on kreduce, against mrjob's own runners."""

import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.command import kreduce, write_job

EXAMPLES = Path(find_spec("mrjob").origin).parent / "examples"
POEMS = EXAMPLES / "docs-to-classify"

# The arguments of each, and mrjob's runner: `inline` cannot run commands.
COMPARED = {
    "mr_count_lines_by_file": ([], "inline"),
    "mr_count_lines_right": ([], "inline"),
    "mr_count_lines_wrong": ([], "inline"),
    "mr_grep": (["-e", "the [a-s]"], "local"),
    "mr_log_sampler": (["--sample-size", "100000"], "inline"),
    "mr_most_used_word": ([], "inline"),
    "mr_next_word_stats": ([], "inline"),
    "mr_text_classifier": (["--max-ngram-size", "1"], "inline"),
    "mr_wc": ([], "inline"),
    "mr_word_freq_count": ([], "inline"),
    "mr_words_containing_u_freq_count": ([], "local"),
}
# What the failure of each names.
FAILING = {
    "mr_boom": "Exception: BOOM",
    "mr_jar_step_example": "JarStep",
    "mr_nick_nack": "nicknack.MultipleValueOutputFormat",
    "mr_nick_nack_input_format": "nicknack.ManifestTextInputFormat",
    "mr_spark_wordcount": "SparkStep",
    "mr_spark_wordcount_script": "SparkScriptStep",
}
LEFT_OUT = {
    "mr_phone_to_url": "needs warcio, and Common Crawl's files",
    "mr_spark_most_used_word": "needs Spark",
    "mr_sparkaboom": "needs Spark",
}
# mrjob itself needs these stand-ins from Python 3.12 on.
RUN_MRJOB = """
import runpy, sys
from kreduce.program.mrjob_imports import supply_removed_modules
supply_removed_modules()
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@pytest.fixture(autouse=True)
def _in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def on_mrjob(script, *arguments, runner="inline"):
    python = Path("python.py")
    python.write_text(RUN_MRJOB)
    command = [sys.executable, str(python.absolute())]
    options = ["-q", "--no-conf", "-r", runner, "--num-cores", "1"]
    if runner == "local":
        options += ["--no-bootstrap-mrjob", "--python-bin", " ".join(command)]
    return subprocess.check_output([*command, script, *options, *arguments], text=True)


def test_every_example_is_accounted_for():
    assert {path.stem for path in EXAMPLES.glob("mr_*.py")} == {*COMPARED, *FAILING, *LEFT_OUT}


@pytest.mark.parametrize("name", COMPARED)
def test_an_example_gives_what_mrjob_gives(tmp_path, monkeypatch, name):
    monkeypatch.setenv("PYTHONHASHSEED", "1")  # the classifier writes sets in their own order
    arguments, runner = COMPARED[name]
    script = EXAMPLES / f"{name}.py"
    (tmp_path / "in").mkdir()
    for poem in sorted(POEMS.iterdir())[::3]:
        shutil.copy(poem, "in")
    ours = kreduce("run", script, "in", "--", *arguments).stdout.splitlines()
    files = sorted(f"in/{path.name}" for path in Path("in").iterdir())
    theirs = on_mrjob(script, *arguments, *files, runner=runner).splitlines()
    assert theirs
    if name == "mr_count_lines_wrong":  # a line for each map task: only the total is given
        ours, theirs = ([sum(int(line[5:]) for line in lines)] for lines in (ours, theirs))
    assert sorted(ours) == sorted(theirs)


@pytest.mark.parametrize("name", FAILING)
def test_an_example_that_cannot_run_names_the_cause(name):
    done = kreduce("run", EXAMPLES / f"{name}.py", POEMS, status=1)
    assert FAILING[name] in done.stderr.splitlines()[-1]


def test_steps_protocols_counters_files_jobconf_and_options_work_together(tmp_path):
    (tmp_path / "job").mkdir()
    (tmp_path / "job" / "skip.txt").write_text("or")
    (tmp_path / "more.txt").write_text("not")
    (tmp_path / "in").write_bytes(b"to be or\r\nnot to be\ncaf\xe9 to\n")
    script = write_job(
        tmp_path / "job",
        """
        import os, sys
        from mrjob.compat import jobconf_from_env
        from mrjob.job import MRJob
        from mrjob.protocol import PickleProtocol, ReprProtocol
        from mrjob.step import MRStep

        class Base(MRJob):
            FILES = ["skip.txt#stop"]
            INTERNAL_PROTOCOL = PickleProtocol
            OUTPUT_PROTOCOL = ReprProtocol
            JOBCONF = {"my.flag": True}

        class Words(Base):
            def configure_args(self):
                super().configure_args()
                self.add_passthru_arg("--weight", type=int)
                self.add_file_arg("--more")

            def load(self):
                self.stop = {open("stop").read(), open(self.options.more).read()}

            def split(self, _, line):
                self.increment_counter("Input", "lines")
                for word in set(line.split()) - self.stop:
                    yield word, self.options.weight

            def add(self, word, counts):
                yield word, sum(counts)

            def tell(self):
                sys.stderr.write("reporter:counter:Output,reducers,1\\n")
                self.stdout.write(b"written\\tdirectly\\n")
                yield jobconf_from_env("my.flag"), (jobconf_from_env("my.step"), os.environ["V"])

            def steps(self):
                return [
                    MRStep(mapper_init=self.load, mapper=self.split, combiner=self.add,
                           reducer=self.add),
                    MRStep(reducer_final=self.tell,
                           jobconf={"my.step": 2, "mapred.reduce.tasks": 1}),
                ]

        if __name__ == "__main__":
            Words.run()
        """,
    )
    options = ["--weight", "3", "--more", "more.txt", "--cmdenv", "V=v"]
    done = kreduce("run", script, "in", "--reducers", 3, "--split-size", 9, "--", *options)
    assert "'café'\t3" in done.stdout
    assert "Input.lines: 3\nOutput.reducers: 1" in done.stderr
    theirs = on_mrjob(script, *options, "in", runner="local")
    assert set(done.stdout.splitlines()) == set(theirs.splitlines())


def test_sorted_values_reach_one_reducer_of_several_from_code_in_a_manifest(tmp_path):
    (tmp_path / "in").write_text("".join(f"{key} {n}\n" for n in (3, 1, 2) for key in "abcd"))
    (tmp_path / "job.yaml").write_text(
        """
kind: MapReduceJob
spec:
  input: {paths: [in], splitSize: 16}
  reducers: 3
  code: |
    from mrjob.job import MRJob
    class Sorted(MRJob):
        SORT_VALUES = True
        def mapper(self, _, line):
            yield line.split()
        def reducer(self, key, values):
            yield key, "".join(values)
"""
    )
    lines = kreduce("run", "job.yaml").stdout.splitlines()
    assert sorted(lines) == [f'"{key}"\t"123"' for key in "abcd"]


def test_a_failure_shows_the_jobs_own_line_and_the_line_of_input(tmp_path):
    (tmp_path / "in").write_text("1\n2\nthree\n4\n")
    script = write_job(
        tmp_path,
        """
        from mrjob.job import MRJob
        class Numbers(MRJob):
            def mapper(self, _, line):
                yield int(line), 1
        """,
    )
    errors = kreduce("run", script, "in", "--max-attempts", 1, status=1).stderr
    assert "yield int(line), 1" in errors
    assert "the mapper raised ValueError" in errors
    assert "in, line 3" in errors


@pytest.mark.parametrize(
    ("job", "options", "message"),
    [
        (EXAMPLES / "mr_grep.py", [], "required: -e/--expression (its options go after --)"),
        (EXAMPLES / "mr_wc.py", ["--setup", "make"], "uses --setup, which is not supported"),
        ("wordcount", ["-x"], "only an MRJob takes options after --"),
    ],
)
def test_wrong_options_are_named(job, options, message):
    assert message in kreduce("run", job, POEMS, "--", *options, status=1).stderr
