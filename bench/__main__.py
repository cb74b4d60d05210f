"""Races kreduce and its peers. A stopped race goes on where it was when it is started again."""

import argparse
import compileall
import os
import signal
import sys
from pathlib import Path

from bench import measures, report
from bench.inputs import DATA, MissingInputError
from bench.launch import ROOT
from bench.race import race
from bench.results import Results, Run, current_commit, describe_machine, load

NAMES = [*measures.LOCAL, *measures.S3, *measures.CLUSTER]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"{', '.join(NAMES)} (default: the local ones)")
    add("--scale", type=float, default=1, help="multiplies the inputs' sizes (default: 1)")
    add(
        "--rounds",
        type=int,
        default=3,
        help="runs of each entrant; 0 only makes the inputs (default: 3)",
    )
    add("--cores", type=int, default=2, help="the cores that everyone gets (default: 2)")
    add(
        "--cutoff",
        type=float,
        help="stop a slow peer at this multiple of kreduce's time; 0: never (default: 3.1 at full"
        " scale, and 0 below it)",
    )
    add("--peers", type=lambda text: text.split(","), default=[], help="only these: floor,duckdb")
    add("--again", action="store_true", help="drop the saved runs of these measures first")
    add("--results", type=Path, help="the JSON file of the runs (default: beside the inputs)")
    add("--report", action="store_true", help="run nothing, and print the tables")
    add("--publish", action="store_true", help="run nothing, and put the results in docs/")
    args = parser.parse_args()
    if unknown := set(args.names) - set(NAMES):
        parser.error(f"no measure is called {unknown.pop()}: choose from {', '.join(NAMES)}")
    if not 0.001 <= args.scale <= 1000:
        parser.error("--scale is between 0.001 and 1000")
    args.names = args.names or list(measures.LOCAL)
    args.results = args.results or DATA / f"results-x{args.scale:g}.json"
    if args.cutoff is None:
        args.cutoff = 3.1 if args.scale >= 1 else 0
    return args


def measure(args: argparse.Namespace) -> Results:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cores])
    for folder in ("worker", "operator", "client", "cli", "bench"):  # as if installed
        compileall.compile_dir(ROOT / folder, quiet=1)
    fresh = Results(1, describe_machine(), args.scale, args.cutoff)
    results = load(args.results) if args.results.exists() else fresh
    if (results.scale, results.cutoff) != (args.scale, args.cutoff):
        sys.exit(f"{args.results} is of another scale or cut-off: give other --results")
    commit = current_commit().removesuffix("-dirty")
    for name in args.names:
        if args.again:
            is_race = name in (*measures.RACES, *measures.TABLE_RACES)
            results.start_again(name, args.peers if is_race else ())
        mine = [run for run in results.runs if run.measure == name]
        if mine and results.elsewhere.get(name, results.machine) != fresh.machine:
            sys.exit(f"{args.results} has runs of {name} from another machine: add --again")
        if any(not run.commit.startswith(commit) for run in mine):
            sys.exit(f"{args.results} has runs of {name} from another commit: add --again")
        if fresh.machine != results.machine:
            results.elsewhere[name] = fresh.machine
        results.runs = [run for run in results.runs if run not in mine or run.outcome != "failed"]
        try:
            with measures.prepare(name, args.scale) as prepared:
                for run in race(name, prepared, results, args.rounds, args.peers):
                    results.save(args.results)
                    tell(run)
        except MissingInputError as error:
            print(f"{name} is left out: {error}", file=sys.stderr)
    return results


def tell(run: Run) -> None:
    reading = run.reading
    print(
        f"{run.measure:14} {run.round} {run.entrant:16} {reading.work:7.2f} s"
        f" {reading.cpu:7.2f} s CPU {reading.peak >> 20:5} MiB  {run.outcome}"
        f" {run.problem or run.digest}",
        file=sys.stderr,
    )


def main() -> int:
    args = parse()
    if (args.report or args.publish) and not args.results.exists():
        sys.exit(f"there are no results in {args.results}: run the race first")
    results = load(args.results) if args.report or args.publish else measure(args)
    print("\n\n".join(filter(None, report.sections(results).values())))
    if any(run.outcome == "failed" for run in results.runs):
        sys.exit(f"some runs failed: {args.results} has the reasons, and the next race redoes them")
    if args.publish:
        if results.scale != 1:
            sys.exit("only results at --scale 1 are published")
        report.publish(results)
    return 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the run under way ends too
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("stopped: the same command goes on from here")
