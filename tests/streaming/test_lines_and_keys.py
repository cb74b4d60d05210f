"""Line ends at any border between reads, and the comparator against sort(1)."""

import os
import random
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kreduce.core import encode_key
from kreduce.hadoop import jobconf
from kreduce.hadoop.key_fields import key_hash, sort_key
from kreduce.hadoop.lines import whole_lines
from kreduce.model.reasons import TaskError


@given(st.lists(st.text("a\r\n", max_size=4).map(str.encode)))
def test_lines_are_the_same_however_the_stream_is_cut(chunks):
    blocks = list(whole_lines(chunks))
    assert all(block.endswith(b"\n") for block in blocks)
    assert b"".join(blocks) == b"".join(line + b"\n" for line in b"".join(chunks).splitlines())


def test_a_line_without_end_is_refused():
    with pytest.raises(TaskError, match="64Mi"):
        list(whole_lines(iter(lambda: b"x" * (1 << 20), None)))


@pytest.mark.parametrize(
    "options",
    ["-k2,2", "-k2", "-k 2,2r -k1,1n", "-k1,1nr", "-k1.2,1.3", "-k2.2r,3", "-k3,3n -k1,2r", "-n"],
)
def test_the_comparator_orders_keys_as_sort_does(options):
    chance = random.Random(options)
    words = ["", "a", "ab", "a\0", "é", "0", "-0", "-", "007", "7", "7.50", "7.5x", "-7.5", "-7.55"]
    words += [".5", "-.5", "10", "-10", " 3", "1" * 30, "1" * 29 + "2"]
    keys = [":".join(chance.choices(words, k=chance.randint(1, 3))).encode() for _ in range(800)]
    conf = {
        jobconf.COMPARATOR: "KeyFieldBasedComparator",
        jobconf.COMPARATOR_OPTIONS: options,
        jobconf.KEY_SEPARATOR: ":",
    }
    ordered = sort_key(jobconf.JobConf(conf))
    expected = subprocess.check_output(
        ["sort", "-t:", *options.split()],
        input=b"\n".join(keys) + b"\n",
        env=os.environ | {"LC_ALL": "C"},
    )
    assert sorted(keys, key=lambda key: encode_key(ordered(key))) == expected.splitlines()


@pytest.mark.parametrize(
    ("conf", "key"),
    [
        ({}, "hello"),
        ({jobconf.PARTITIONER_OPTIONS: "-k2,2 -k5"}, "x\thello\ty"),
        ({"num.key.fields.for.partition": "1"}, "hello\tx"),
    ],
)
def test_the_key_field_partitioner_hashes_as_java_does(conf, key):
    conf = jobconf.JobConf({jobconf.PARTITIONER: "KeyFieldBasedPartitioner"}, conf)
    assert key_hash(conf)(key.encode()) == 99162322  # "hello".hashCode()
