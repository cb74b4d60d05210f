"""Runs jobs under seeded random mixes of faults, and compares each with a clean run."""

import argparse
import itertools
import random
import sys
import time
import traceback
from collections import Counter
from contextlib import ExitStack, contextmanager

from tests.cluster import faults
from tests.cluster.gated import GatedJob, clean_counters
from tests.cluster.harness import Namespace, operator_pod, until

POD_FAULTS = ["delete pod", "evict pod", "OOM task", "kill container", "kill operator"]
OUTAGES = ["kill node", "cut node", "stop API"]
GATES = ["map", "reduce", "commit"]


@contextmanager
def namespace():
    space = Namespace()
    try:
        yield space
    except AssertionError:
        print(space.describe())
        raise
    finally:
        space.delete()


def strike(job, fault, chance, outages):
    pod = chance.choice(sorted(until(job.pods)))
    match fault:
        case "delete pod":
            faults.delete_pod(job, pod)
        case "evict pod":
            faults.evict_pod(job, pod)
        case "OOM task" | "kill container":
            job.order("overeat" if fault == "OOM task" else "kill")
        case "kill operator":
            faults.kill_operator()
        case "kill node" | "cut node":
            outages.enter_context(faults.node_down(faults.spare_node(), fault.split()[0]))
        case "stop API":
            outages.enter_context(faults.api_away())


def run_once(seed, clean, tally):
    """A few quick faults and one outage, each in a random phase and at a random moment of it."""
    chance = random.Random(seed)
    mix = [*chance.choices(POD_FAULTS, k=chance.randint(2, 4)), chance.choice(OUTAGES)]
    plan = [(chance.choice(GATES), fault) for fault in mix]
    print(f"seed {seed}: {', '.join(f'{fault} in {gate}' for gate, fault in plan)}", flush=True)
    spec = {
        "workers": 3,
        "backupTasks": chance.random() < 0.5,
        "maxAttempts": 10,
        "resources": {"limits": {"memory": "200Mi"}},
        "template": {"spec": {"shareProcessNamespace": True}},
    }
    with namespace() as space:
        job = GatedJob(space, *GATES, **spec)
        for gate in GATES:
            job.held(gate)
            with ExitStack() as outages:
                here = [fault for where, fault in plan if where == gate]
                for fault in here:
                    strike(job, fault, chance, outages)
                    tally[fault] += 1
                    time.sleep(chance.uniform(0, 2))
                job.open(gate)
                time.sleep(chance.uniform(2, 15) if mix[-1] in here else 0)
        job.complete_like(clean)


def measure_recovery(clean):
    """From the fault to the moment at which the lost task's mapper or reducer is entered again."""
    faults.kill_operator()  # a new one suspects no node, so the workers spread
    node = faults.spare_node()
    with namespace() as space:
        job = GatedJob(space, "map", "reduce")

        def report(what, victim, start):
            rerun = job.rerun(victim)
            print(f"{what}: {rerun.time - start:.1f} s", flush=True)
            return rerun

        held = {job.nodes()[each.pod] == node: each for each in job.held("map", 2)}
        start = time.time()
        faults.delete_pod(job, held[False].pod)
        report("deleted pod, the task waits for a new pod", held[False], start)
        start = time.time()
        with faults.node_down(node, "kill"):
            report("lost node, the task waits for a new pod", held[True], start)
        job.open("map")
        (victim,) = job.held("reduce")
        until(lambda: job.status["reduces"] == "2/3")
        start = time.time()
        faults.delete_pod(job, victim.pod)
        report("deleted pod, another is idle", victim, start)
        job.open("reduce")
        job.complete_like(clean)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--runs", type=int, default=3)
    length.add_argument("--minutes", type=float)
    parser.add_argument("--seed", type=int, default=1, help="of the first run; each adds one")
    args = parser.parse_args()
    with namespace() as space:
        clean = clean_counters(space)
    measure_recovery(clean)

    end = time.monotonic() + 60 * (args.minutes or 0)
    seeds = range(args.seed, args.seed + args.runs)
    if args.minutes:
        seeds = itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(args.seed))
    tally, right, wrong = Counter(), [], []
    for seed in seeds:
        operator_pod()
        start = time.monotonic()
        try:
            run_once(seed, clean, tally)
            right.append(seed)
        except AssertionError:
            traceback.print_exc()
            wrong.append(seed)
        print(f"  {'WRONG' if seed in wrong else 'right'} in {time.monotonic() - start:.0f} s")
    print(", ".join(f"{count} x {fault}" for fault, count in tally.most_common()))
    print(f"{len(right)} right, {len(wrong)} wrong, failed or hung", *wrong and ["seeds:", *wrong])
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
