"""Holds a task wherever the test has closed a gate.

It lies among the gates as `sitecustomize`, since the process that commits need not load the job.
"""

import os
import signal
import sys
import time

HOME = os.path.dirname(__file__)
COMMITTED = HOME.removesuffix(".gates") + "/part-00001"


def arrive(gate, task):
    with open(f"{HOME}/arrivals", "a") as notes:
        notes.write(f"{gate} {task} {os.uname().nodename} {time.time()}\n")
    while os.path.exists(f"{HOME}/{gate}"):
        take_orders()
        time.sleep(0.05)


def take_orders():
    """The test ends a task by making the file ORDER-POD, or ORDER-any."""
    if is_ordered("kill"):  # the whole container, as an OOM kill does on cgroup v2
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(60)
    if is_ordered("crash"):
        os._exit(1)
    if is_ordered("overeat"):
        hoard = []
        while True:
            hoard.append(b"x" * 50_000_000)


def is_ordered(order):
    for pod in (os.uname().nodename, "any"):
        try:
            os.remove(f"{HOME}/{order}-{pod}")
        except FileNotFoundError:
            continue
        return True
    return False


def hold(event, arguments):
    if event == "os.rename" and str(arguments[1]) == COMMITTED:
        arrive("commit", "part-00001")
    elif event == "open" and "/.kreduce/" in (path := str(arguments[0])):
        stage, file = path.split("/")[-2:]
        if "-" in stage and os.path.exists(f"{HOME}/{stage}"):
            arrive(stage, file)


sys.addaudithook(hold)
