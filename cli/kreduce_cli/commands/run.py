"""Run a job on this machine, with a worker for each CPU. Without -o, print the result.

kreduce run wordcount 'books/*.txt'
kreduce run job.py logs/ -o visits --param gap=1800
kreduce run wordcount-job.yaml
"""

import argparse
import os
import signal
from collections.abc import Callable
from functools import partial
from pathlib import Path

from kreduce.model.reasons import Reason
from kreduce_cli.job_flags import add_job_flags, read_job_flags
from kreduce_cli.parts import local_parts, print_parts
from kreduce_cli.verdict import cache_hint, tell_verdict
from kreduce_client.errors import UsageError, say
from kreduce_client.local import LocalRun, run_here, run_with_debugger
from kreduce_client.request import JobRequest


def configure(parser: argparse.ArgumentParser) -> None:
    add_job_flags(parser)
    parser.add_argument(
        "--listen",
        metavar="HOST:PORT",
        help="let workers that are started by hand join; with --workers 0, only those",
    )
    parser.add_argument("--report", metavar="FILE.html", help="write a picture of the job")
    parser.add_argument(
        "--pdb",
        action="store_true",
        help="run in one process, and open the debugger at an exception or a breakpoint()",
    )


def execute(args: argparse.Namespace) -> int:
    request = read_job_flags(args)
    if args.pdb and (args.listen or args.report):
        raise UsageError("a run with --pdb has no workers: leave out --listen and --report")
    if args.report is None:
        return run_locally(request, args.listen, has_debugger=args.pdb)
    # So that a forgotten value cannot make an input file the report.
    if (path := Path(args.report)).suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--report {args.report}: give a name that ends in .html")
    if os.path.isdir(path) or not (os.path.isdir(path.parent) and os.access(path.parent, os.W_OK)):
        raise UsageError(f"--report {args.report}: give a file in a folder that you can write to")
    return run_locally(request, args.listen, partial(_write_report, path, args.job))


def _write_report(path: Path, name: str, run: LocalRun) -> None:
    """A report that cannot be written does not change the job's verdict."""
    from kreduce_operator.page.document import still_page

    assert run.outcome.coordinator
    try:
        path.write_text(still_page(name, run.outcome.coordinator), "utf-8")
    except OSError as error:
        say(f"cannot write the report {path}: {error.strerror}")
    else:
        say(f"the report is in {path}")


def run_locally(
    request: JobRequest,
    listen: str | None = None,
    report: Callable[[LocalRun], None] | None = None,
    has_debugger: bool = False,
) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    run = run_with_debugger(request) if has_debugger else run_here(request, listen)
    outcome, has_cache = run.outcome, bool(run.spec.cache)
    if report:
        report(run)
    if outcome.reason == Reason.INTERRUPTED:
        if not has_cache and (hint := cache_hint(outcome.progress, outcome.seconds)):
            say(hint)
        raise KeyboardInterrupt
    status = tell_verdict(outcome.progress, has_cache, outcome.seconds)
    if run.is_temporary and status == 0:
        print_parts(local_parts(Path(run.output)))
    return status
