"""Run a Hadoop Streaming job with Hadoop's own flags: on this machine, or with --submit on the
cluster. Without -output, print the result.

kreduce streaming -input books -output counts -mapper 'tr " " "\\n"' -reducer 'uniq -c'
kreduce streaming -files map.py,sum.py -mapper map.py -reducer sum.py -input logs -output out
"""

import argparse

from kreduce.hadoop.jobconf import tuning_notice
from kreduce_cli.commands.run import run_locally
from kreduce_cli.commands.submit import add_submit_flags, submit
from kreduce_cli.hadoop_flags import add_hadoop_flags, read_hadoop_flags
from kreduce_cli.job_flags import add_field_flags
from kreduce_client.errors import UsageError, say

_FOR_CLUSTERS = "dry_run", "name", "schedule", "replace", "secret", "cpu", "gpu"


def configure(parser: argparse.ArgumentParser) -> None:
    add_hadoop_flags(parser)
    add_field_flags(parser)
    parser.add_argument("--submit", action="store_true", help="run it on the cluster")
    add_submit_flags(parser)


def execute(args: argparse.Namespace) -> int:
    request, ignored = read_hadoop_flags(args)
    if not args.submit and (flags := [name for name in _FOR_CLUSTERS if getattr(args, name)]):
        raise UsageError(f"--{flags[0].replace('_', '-')} is for the cluster: add --submit")
    if ignored:
        say(tuning_notice(ignored))
    return submit(request, args) if args.submit else run_locally(request)
