"""A graph of pairs and tables with four outputs. It waits wherever the test has closed a gate."""

import collections
import os
import re
import time

import pyarrow.compute as pc
from sitecustomize import arrive

import kreduce
from kreduce import Input, Output, Step, TableStep, to

FREE_TEXTS = 3
QUESTIONS, HELD_QUESTION, CALL_SECONDS = 600, 100, 0.2


def split(path, text):
    number = int(re.search(r"text-(\d+)", path)[1])
    arrive("free" if number < FREE_TEXTS else "map", number)
    counts = collections.Counter(text.split())
    kreduce.count("words", counts.total())
    return counts.items()


def add(word, counts):
    if word == "the":
        arrive("reduce", word)
        yield from (to("questions", n, None) for n in range(QUESTIONS))
    kreduce.count("distinct")
    yield word, (total := sum(counts))
    yield to("rows", None, {"word": word, "length": len(word), "count": total})


def by_length(rows):
    return rows.group_by("length").aggregate([("count", "sum")])


def join(rows, totals):
    if pc.any(pc.equal(rows["word"], "the")).as_py():
        arrive("join", "the")
    return rows.join(totals, "length").sort_by("word")


def ask(question, _):
    """Slow, and all of its records lie in one reducer's output."""
    arrive("call", f"{question}/{os.getpid()}")
    if question == HELD_QUESTION:
        arrive("ask", question)
    time.sleep(CALL_SECONDS)
    yield question, question**2


counts = Step(split, add, source=Input(format="files"))
answers = Step(ask, source=counts["questions"])
totals = TableStep(reducer=by_length, source=counts["rows"], by=["length"])
joined = TableStep(reducer=join, source=[counts["rows"], totals], by=["length"])
outputs = [
    Output(counts, "counts"),
    Output(totals, "totals"),
    Output(answers, "answers"),
    Output(joined, "joined", partition_by=["length"]),
]
