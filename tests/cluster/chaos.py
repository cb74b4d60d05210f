"""Runs a graph job with two operators under seeded random mixes of faults, and checks it."""

import argparse
import itertools
import random
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.cluster import faults
from tests.cluster.bucket import cluster_s3
from tests.cluster.chaos_runs import GATES, HANG_SECONDS, chaos_job
from tests.cluster.gated import GatedJob, clean_counters
from tests.cluster.harness import Namespace, helm_upgrade, operator_pod, until

ORDERS = ["OOM task", "kill container"]
QUICK_FAULTS = ["delete pod", "evict pod", *ORDERS, "kill operator", "submit again"]
OUTAGES = ["kill node", "cut node", "stop API", "storage away", "storage away"]
TICKS = """
import time
from sitecustomize import arrive

def map_task(records):
    arrive("tick", "task")
    time.sleep(0.1)
    return ()
"""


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
    pod = chance.choice(sorted(until(job.pods, HANG_SECONDS)))
    match fault:
        case "delete pod":
            faults.delete_pod(job, pod)
        case "evict pod":
            faults.evict_pod(job, pod)
        case "OOM task" | "kill container":
            job.order("overeat" if fault == "OOM task" else "kill", seconds=HANG_SECONDS)
        case "kill operator":
            faults.kill_operator()
        case "submit again":
            job.submit_again()
        case "kill node" | "cut node":
            node = chance.choice(faults.worker_nodes())  # the leader's, or the standby's
            outages.enter_context(faults.node_down(node, fault.split()[0]))
        case "stop API":
            outages.enter_context(faults.api_away())
        case "storage away":
            outages.enter_context(job.storage_away())


def run_once(seed, server, tally):
    """A few quick faults and one outage, each in a random phase and at a random moment of it.

    Odd seeds run in S3. A calm job with the same cache must then give the same, and run no task.
    """
    chance, server = random.Random(seed), server if seed % 2 else None
    mix = [*chance.choices(QUICK_FAULTS, k=chance.randint(2, 4)), chance.choice(OUTAGES)]
    # In S3 a commit is held in the proxy, where it takes no orders.
    plan = [(chance.choice(GATES[:-1] if server and f in ORDERS else GATES), f) for f in mix]
    faults_named = ", ".join(f"{fault} in {gate}" for gate, fault in plan)
    print(f"seed {seed}, {'in S3' if server else 'on the claim'}: {faults_named}", flush=True)
    with namespace() as space, chaos_job(space, server, chance.random() < 0.5) as job:
        for gate in GATES:
            job.held(gate, seconds=HANG_SECONDS)
            with ExitStack() as outages:
                here = [fault for where, fault in plan if where == gate]
                for fault in here:
                    strike(job, fault, chance, outages)
                    tally[fault] += 1
                    time.sleep(chance.uniform(0, 2))
                job.open(gate)
                time.sleep(chance.uniform(2, 15) if mix[-1] in here else 0)
        job.check()
        # What an outage has begun may go on after it: a lost node's pods are evicted late.
        late = GATES.index(plan[-1][0]) < GATES.index("ask")
        repeated = job.check_calls(sum(gate == "ask" for gate, _ in plan) + late)
        print(f"  {repeated} calls of the slow step were repeated", flush=True)
        arrivals = job.arrivals("free", "call", *GATES[:-1])
        job.submit_again()
        job.check()
        assert job.arrivals("free", "call", *GATES[:-1]) == arrivals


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


def measure_takeover():
    """The longest time in which a job that keeps finishing tasks finished none."""
    with namespace() as space:
        for what in ("upgrade of two operators", "the leader's node is lost"):
            node, name = faults.spare_node(), what.split()[0]
            template = {"spec": {"nodeName": node}}
            lines = {"paths": ["texts/text-0.txt"], "splitSize": 50}
            job = GatedJob(space, name=name, code=TICKS, input=lines, workers=1, template=template)
            job.held("tick")
            with ExitStack() as outage:
                if name == "upgrade":
                    helm_upgrade("--set", "replicas=2", "--set", "podLabels.release=next")
                    until(lambda: "release" in operator_pod()["metadata"]["labels"])
                else:
                    leaders = operator_pod()["spec"]["nodeName"]
                    outage.enter_context(faults.node_down(leaders, "kill"))
                job.held("tick", len(job.arrivals("tick")) + 50)
            times = [each.time for each in job.arrivals("tick")]
            print(f"{what}: {max(b - a for a, b in itertools.pairwise(times)):.1f} s", flush=True)
            job.delete()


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
    with (
        faults.two_operators(),
        tempfile.TemporaryDirectory() as folder,
        cluster_s3(Path(folder)) as server,
    ):
        measure_takeover()
        return run_many(args, server)


def run_many(args, server):
    end = time.monotonic() + 60 * (args.minutes or 0)
    seeds = range(args.seed, args.seed + args.runs)
    if args.minutes:
        seeds = itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(args.seed))
    tally, right, wrong = Counter(), [], []
    for seed in seeds:
        operator_pod()
        start = time.monotonic()
        try:
            run_once(seed, server, tally)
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
