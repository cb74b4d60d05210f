"""Run a job on this machine, with a worker for each CPU. Without -o, print the result.

kreduce run wordcount 'books/*.txt'
kreduce run job.py logs/ -o visits --param gap=1800
kreduce run wordcount-job.yaml
"""

import argparse
import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from kreduce.model.reasons import Reason
from kreduce_cli.job_flags import add_job_flags, read_job_flags
from kreduce_cli.parts import print_parts
from kreduce_cli.verdict import cache_hint, tell_verdict
from kreduce_client.errors import UsageError, say
from kreduce_client.local import run_here
from kreduce_client.request import JobRequest

if TYPE_CHECKING:
    from kreduce_operator.coordinator.coordinator import Coordinator


def configure(parser: argparse.ArgumentParser) -> None:
    add_job_flags(parser)
    parser.add_argument(
        "--listen",
        metavar="HOST:PORT",
        help="let workers that are started by hand join; with --workers 0, only those",
    )
    parser.add_argument("--report", metavar="FILE.html", help="write a picture of the job")


def execute(args: argparse.Namespace) -> int:
    request = read_job_flags(args)
    if args.report is None:
        return run_locally(request, args.listen)
    from kreduce_operator.page.report import Report, ReportError

    try:
        return run_locally(request, args.listen, Report(args.report, args.job, say).write)
    except ReportError as error:
        raise UsageError(str(error)) from error


def run_locally(
    request: JobRequest,
    listen: str | None = None,
    report: "Callable[[Coordinator], None] | None" = None,
) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    run = run_here(request, listen)
    coordinator, has_cache = run.coordinator, bool(run.spec.cache)
    if report:
        report(coordinator)
    progress = coordinator.progress().progress
    if coordinator.verdict and coordinator.verdict.reason == Reason.INTERRUPTED:
        if not has_cache and (hint := cache_hint(progress, coordinator.now)):
            say(hint)
        raise KeyboardInterrupt
    status = tell_verdict(progress, has_cache, coordinator.now)
    if run.is_temporary and status == 0:
        print_parts(Path(run.output))
    return status
