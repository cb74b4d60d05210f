"""Streaming jobs, each with the shell pipeline that does the same."""

import os
import random
import subprocess
from typing import NamedTuple

WORDS = """awk '{ for (i = 1; i <= NF; i++) print $i "\\t1" }'"""
SUM = (
    """awk -F '\\t' '$1 "" != key "" { if (NR > 1) print key "\\t" n; key = $1; n = 0 }"""
    """ { n += $2 } END { if (NR) print key "\\t" n }'"""
)


class Case(NamedTuple):
    flags: list[str]
    pipeline: str
    one_part: bool = True

    def as_compared(self, parts):
        """Over several parts, only the order within one first field is given."""
        lines = b"".join(parts).splitlines()
        return lines if self.one_part else sorted(lines, key=lambda line: line.split(b"\t")[0])


CASES = {
    "awk": Case(
        ["-mapper", WORDS, "-combiner", SUM, "-reducer", SUM, "-numReduceTasks", "3"],
        f"{WORDS} | sort | {SUM}",
        one_part=False,
    ),
    # Not words, which this machine's wc and the image's may count differently beyond ASCII.
    "wc": Case(["-mapper", "cat", "-reducer", "wc -lc"], "cat | sort | wc -lc"),
    "uniq": Case(["-mapper", "cut -f 1", "-reducer", "uniq -c"], "cut -f 1 | sort | uniq -c"),
    "secondary-sort": Case(
        [
            *("-D", "stream.num.map.output.key.fields=3"),
            *("-D", "mapreduce.partition.keypartitioner.options=-k1,1"),
            *("-D", "mapreduce.partition.keycomparator.options=-k1,1 -k2,2nr"),
            "-D",
            "mapreduce.job.output.key.comparator.class="
            "org.apache.hadoop.mapreduce.lib.partition.KeyFieldBasedComparator",
            *("-partitioner", "org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner"),
            *("-mapper", "cat", "-reducer", "cat", "-numReduceTasks", "3"),
        ],
        "sort -t '\t' -k1,1 -k2,2nr",
        one_part=False,
    ),
}


def write_input(folder):
    """Three files of lines with a user, a number and some words."""
    chance = random.Random(7)
    folder.mkdir()
    for name in "abc":
        lines = (
            f"user{chance.randrange(40)}\t{chance.randrange(-5000, 5000) / 8}\t"
            + " ".join(
                chance.choices(["to", "be", "or", "not", "Æsir", "é"], k=chance.randrange(5))
            )
            for _ in range(1500)
        )
        (folder / name).write_text("\n".join(lines) + "\n")


def shell(case, folder):
    command = f"cat * | {case.pipeline}"
    plain = os.environ | {"LC_ALL": "C"}
    return subprocess.check_output(command, shell=True, cwd=folder, env=plain)
