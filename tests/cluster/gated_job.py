"""A word count that notes each task's start, and waits wherever the test has closed a gate."""

import collections
import os
import re
import signal
import sys
import time

import kreduce

HOME = f"/data/{kreduce.params['name']}.gates"
FREE_BOOKS = ("being_ernest", "dorian_gray", "frankenstein")
input_format = "files"


def arrive(gate, task):
    with open(f"{HOME}/arrivals", "a") as notes:
        notes.write(f"{gate} {task} {os.uname().nodename} {time.time()}\n")
    while os.path.exists(f"{HOME}/{gate}"):
        take_orders()
        time.sleep(0.05)


def take_orders():
    """The test ends a task by making the file ORDER-POD."""
    for order in ("overeat", "kill"):
        try:
            os.remove(f"{HOME}/{order}-{os.uname().nodename}")
        except FileNotFoundError:
            continue
        if order == "kill":  # the whole container, as an OOM kill does on cgroup v2
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(60)
        hoard = []
        while True:
            hoard.append(b"x" * 50_000_000)


def mapper(path, text):
    book = re.search(r"pg-(\w+)", path)[1]
    arrive("free" if book in FREE_BOOKS else "map", book)
    counts = collections.Counter(re.findall(r"[^\W\d_]+", text))
    kreduce.count("words", counts.total())
    return counts.items()


def reducer(word, counts):
    if word == "the":
        arrive("reduce", word)
    kreduce.count("distinct")
    yield word, sum(counts)


def hold_commit(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(f"/{kreduce.params['name']}/part-00001"):
        arrive("commit", "part-00001")


sys.addaudithook(hold_commit)
arrive("load", "module")
