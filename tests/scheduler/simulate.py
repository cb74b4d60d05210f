"""Runs many simulated jobs, or replays one: python -m tests.scheduler.simulate [--seed N]"""

import argparse
from collections import Counter
from multiprocessing import Pool

from tests.scheduler.world import World


def simulate(seed, trace=None):
    world = World(seed, trace)
    try:
        world.run()
    except Exception as error:
        error.add_note(f"replay with: python -m tests.scheduler.simulate --seed {seed}")
        raise
    return world.status.checkpoint


def reason_of(seed):
    return simulate(seed).verdict.reason


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--seed", type=int, help="replay this one, step by step")
    args = parser.parse_args()
    if args.seed is not None:
        print(simulate(args.seed, print).verdict)
    else:
        with Pool() as pool:
            verdicts = Counter(pool.imap_unordered(reason_of, range(args.runs), chunksize=200))
        print(f"{args.runs} runs, every check held: {dict(verdicts.most_common())}")
