"""A word count with six idle rounds, of which the fourth waits at the gate `round`."""

import collections
import re

from sitecustomize import arrive

import kreduce


def count(path, text):
    arrive("free", path)
    return [
        (word, (0, n)) for word, n in collections.Counter(re.findall(r"[^\W\d_]+", text)).items()
    ]


def idle(word, values):
    rounds, counts = zip(*values, strict=True)
    round = rounds[0] + 1
    if word == "the":
        arrive("round" if round == 4 else "free", round)
        kreduce.count("rounds")
        kreduce.count("before", kreduce.counters["latest"])
        kreduce.count("latest", round)
    yield word, (round, sum(counts))


input_format = "files"
steps = [
    kreduce.Step(count),
    kreduce.Repeat(kreduce.Step(reducer=idle), until=lambda counters: counters["latest"] == 6),
    kreduce.Step(lambda word, value: [(word, value[1])]),
]
