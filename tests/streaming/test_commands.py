"""`kreduce streaming` against the shell pipeline that does the same, and against Hadoop's rules."""

import gzip
import os

import pytest

from tests.command import kreduce, output_lines
from tests.streaming.pipelines import CASES, shell, write_input


@pytest.fixture(autouse=True)
def _in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stream(*flags, status=0):
    common = ("-input", "in", "-output", "out", "--max-attempts", 1)
    return kreduce("streaming", *common, *flags, status=status, errors="replace")


def parts(folder):
    assert (folder / "out" / "_SUCCESS").exists()
    return [part.read_bytes() for part in sorted(folder.glob("out/part-*"))]


@pytest.mark.parametrize("name", CASES)
def test_a_job_gives_what_its_shell_pipeline_gives(tmp_path, name):
    case = CASES[name]
    write_input(tmp_path / "in")
    stream(*case.flags, "--split-size", "16Ki")
    assert case.as_compared(parts(tmp_path)) == case.as_compared([shell(case, tmp_path / "in")])


def test_bytes_pass_untouched_and_sort_as_bytes_but_line_ends_become_lf(tmp_path):
    (tmp_path / "in").write_bytes(b"\xef\xbb\xbf\xff\tb\r\n\xc3\xa9\t\rz\x00\x85\x0c\n\n\x80\ta\tb")
    stream("-mapper", "cat", "-reducer", "cat")
    assert parts(tmp_path) == [b"\nz\x00\x85\x0c\n\x80\ta\tb\n\xc3\xa9\t\n\xff\tb\n"]


def test_hadoops_tab_after_a_line_without_one_can_be_had(tmp_path):
    (tmp_path / "in").write_text("b\na\t1\n")
    stream("-reducer", "sed s/\\t/-/", "-D", "kreduce.streaming.trailing.tab=true")
    assert parts(tmp_path) == [b"a-1\t\nb-\t\n"]


def test_keys_land_in_the_parts_that_hadoop_gives_them(tmp_path):
    (tmp_path / "in").write_text("a\nb\nc\né\n")
    stream("-numReduceTasks", 3, "-reducer", "org.apache.hadoop.mapred.lib.IdentityReducer")
    # Text.hashCode: 31 + 97 for a, and (31 - 61) * 31 - 87 for the signed bytes of é.
    expected = [b"b\n", b"c\n", b"a\n"]
    expected[(-1017 & 0x7FFFFFFF) % 3] += "é\n".encode()
    assert parts(tmp_path) == expected


def test_separators_and_key_fields_work_under_their_old_names(tmp_path):
    (tmp_path / "in").write_text("1.2.1.a\n1.4.2.b\n1.1.4.c\n1.2.10.d\n1.2.2.e.f\n")
    stream(
        *("-Dstream.map.output.field.separator=.", "-D", "stream.num.map.output.key.fields=3"),
        *("-jobconf", "map.output.key.field.separator=.", "-D", "mapred.reduce.tasks=2"),
        *("-D", "mapred.text.key.partitioner.options=-k2,2"),
        *("-D", "mapred.text.key.comparator.options=-k2,2r -k3,3nr"),
        *("-D", "mapred.output.key.comparator.class=KeyFieldBasedComparator"),
        *("-D", "stream.reduce.input.field.separator=:"),
        *("-D", "stream.reduce.output.field.separator=:"),
        *("-D", "mapred.textoutputformat.separator=,"),
        *("-partitioner", "org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner"),
        *("-mapper", "cat", "-reducer", "cat"),
    )
    assert parts(tmp_path) == [b"1.4.2,b\n1.2.10,d\n1.2.2,e.f\n1.2.1,a\n", b"1.1.4,c\n"]


def test_each_file_of_a_packed_task_gets_a_process_and_environment_of_its_own(tmp_path):
    (tmp_path / "in").mkdir()
    for name, text in {"a": "1\n2\n", "b": "", "c": "3"}.items():
        (tmp_path / "in" / name).write_text(text)
    (tmp_path / "in" / "d.gz").write_bytes(gzip.compress(b"4\n5\n6\n"))
    (tmp_path / "tell").write_text(  # not executable, and without #!
        "echo $(wc -l) $mapreduce_map_input_file $map_input_file $mapred_task_partition"
        " $mapreduce_task_ismap $my_own $MOOD\n"
    )
    stream(
        *("-files", "tell#say", "-mapper", "say", "-reducer", "NONE"),
        *("-D", "my.own=x", "-cmdenv", "MOOD=a=b"),
    )
    assert output_lines(tmp_path / "out") == [
        f"{lines} file:{tmp_path}/in/{name} file:{tmp_path}/in/{name} 0 true x a=b"
        for name, lines in {"a": 2, "b": 0, "c": 1, "d.gz": 3}.items()
    ]


def test_a_command_runs_without_a_shell(tmp_path):
    (tmp_path / "in").write_text("x\n")
    stream("-mapper", "echo $HOME * | 'a  b' \\d", "-numReduceTasks", 0)
    assert parts(tmp_path) == [b"$HOME * | a  b \\d\n"]


def test_the_only_reducer_runs_even_without_input(tmp_path):
    (tmp_path / "in").write_text("")
    stream("-mapper", "cat", "-reducer", "wc -l")
    assert parts(tmp_path) == [b"0\n"]


def test_a_separator_for_keyed_input_is_refused():
    flags = "-inputformat", "KeyValueTextInputFormat", "-D", "stream.map.input.field.separator=,"
    assert "stream.map.input.field.separator" in stream(*flags, status=2).stderr


def test_one_of_several_reducers_writes_nothing_without_input(tmp_path):
    (tmp_path / "in").write_text("a\n")
    stream("-reducer", "wc -l", "-numReduceTasks", 2)
    assert parts(tmp_path) == [b"1\n", b""]


def test_counters_are_summed_and_tuning_gets_one_notice(tmp_path):
    (tmp_path / "in").write_text("a\nb\nc\n")
    report = 'print "reporter:counter:Lines,seen,2\\nreporter:status:busy" > "/dev/stderr"'
    errors = stream(
        *("-mapper", f"awk '{{ {report}; print }}'", "--split-size", 2),
        *("-D", "mapreduce.map.memory.mb=4096", "-D", "io.sort.mb=9"),
    ).stderr
    assert "Lines.seen: 6" in errors
    assert "reporter:counter" not in errors
    assert errors.count("reporter:status:busy") == 3
    assert errors.count("only tune Hadoop: io.sort.mb, mapreduce.map.memory.mb") == 1


def test_commands_that_flood_stop_reading_or_leave_a_child_do_not_hang(tmp_path):
    (tmp_path / "in").write_text("some line\n" * 300_000)
    (tmp_path / "flood.sh").write_text(
        "yes noise | head -c 1000000 >&2; yes out | head -n 300000; head -n 1\n"
        "sleep 1000 >/dev/null &\n"
    )
    stream("-file", "flood.sh", "-mapper", "sh flood.sh", "-reducer", "head -n 2", "--workers", 1)
    assert parts(tmp_path) == [b"out\nout\n"]


def test_a_failure_names_the_command_the_input_and_the_end_of_its_errors(tmp_path):
    (tmp_path / "in").write_text("a\n")
    errors = stream("-mapper", "sh -c 'echo half; printf \"no %s\" luck >&2; exit 3'", status=1)
    verdict = errors.stderr.splitlines()[-1]
    assert "the mapper `sh -c" in verdict
    assert "exited with status 3: no luck" in verdict
    assert errors.stderr.splitlines()[-2] == "no luck"
    assert not (tmp_path / "out").exists()


def test_a_job_may_ask_to_ignore_the_exit_status_and_to_compress(tmp_path):
    (tmp_path / "in").write_text("a\n")
    stream(
        *("-mapper", "grep -c z", "-D", "stream.non.zero.exit.is.failure=false"),
        *("-D", "mapred.output.compress=true"),
        *("-D", "mapred.output.compression.codec=org.apache.hadoop.io.compress.GzipCodec"),
    )
    assert gzip.decompress(parts(tmp_path)[0]) == b"0\n"


@pytest.mark.parametrize(
    ("script", "command", "message"),
    [
        (b"#!/bin/sh\r\ncat\r\n", "./map", "the script map has CRLF line ends"),
        (b"cat\r\n", "sh map", "the script map has CRLF line ends"),
        (b"#!/no/python\n", "map", "the script map needs /no/python"),
        (b"", "mapp", "the command mapp is not found"),
    ],
)
def test_a_script_that_cannot_run_fails_the_job_with_the_cause(tmp_path, script, command, message):
    (tmp_path / "in").write_text("a\n")
    (tmp_path / "map").write_bytes(script)
    assert message in stream("-file", "map", "-mapper", command, status=1).stderr


@pytest.mark.parametrize(
    ("flag", "value", "named"),
    [
        ("-reducer", "aggregate", "aggregate"),
        ("-mapper", "com.example.MyMapper", "com.example.MyMapper"),
        ("-partitioner", "com.example.HashPartitioner", "com.example.HashPartitioner"),
        ("-inputformat", "SequenceFileAsTextInputFormat", "SequenceFileAsTextInputFormat"),
        ("-io", "typedbytes", "-io typedbytes"),
        ("-archives", "env.tgz#env", "-archives"),
        ("-D", "textinputformat.record.delimiter=;", "textinputformat.record.delimiter"),
        ("-D", "mapred.output.value.groupfn.class=G", "mapred.output.value.groupfn.class"),
        ("-D", "mapred.output.compress=true", "DefaultCodec"),
        ("-D", "stream.map.output=rawbytes", "stream.map.output is not"),
        ("-D", "mapreduce.map.env=KEY=x", "mapreduce.map.env is not supported: use -cmdenv"),
        ("-D", "fs.s3a.secret.key=x", "fs.s3a.secret.key is not supported"),
        ("-numReduceTasks", "many", "many"),
        ("-input", "hdfs://name/logs", "hdfs://name/logs"),
        ("-files", "missing.py#a", "missing.py"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(flag, value, named):
    assert named in stream(flag, value, status=2).stderr


def test_a_manifest_runs_a_script_from_a_config_map(tmp_path):
    (tmp_path / "in").write_text("b\na\n")
    (tmp_path / "job.yaml").write_text(
        """
kind: MapReduceJob
spec:
  streaming: {mapper: up.sh, env: {TO: A-Z}}
  filesFrom: scripts
  input: {paths: [in]}
---
kind: ConfigMap
metadata: {name: scripts}
data: {up.sh: "#!/bin/sh\\ntr a-z $TO\\n"}
"""
    )
    assert kreduce("run", "job.yaml").stdout == "A\nB\n"


def test_input_may_be_a_list_with_braces(tmp_path):
    for name in ("a1", "a2", "a3", "b"):
        (tmp_path / name).write_text(name)
    assert kreduce("streaming", "-input", f"a{{1,3}},file://{tmp_path}/b").stdout == "a1\na3\nb\n"


def test_other_jobs_import_none_of_this(tmp_path):
    (tmp_path / "in").write_text("a\n")
    traced = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    imports = kreduce("run", "wordcount", "in", env=traced).stderr
    assert "kreduce.program.model" in imports
    assert "kreduce.hadoop" not in imports
    assert "mrjob" not in imports
