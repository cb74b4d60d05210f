"""Run a job on the cluster, and print its name. Relative paths lie on the claim: see `kreduce cp`.

kreduce submit job.py 'books/*.txt' -o counts --wait
kreduce submit wordcount s3://corpus/books -o s3://corpus/counts --secret s3 --workers 20
kreduce submit job.py logs -o visits --file stopwords.txt --dry-run > job.yaml
kreduce submit job.py logs -o visits --overwrite --cache cache --schedule '0 2 * * *'
"""

import argparse
import glob
import os
import re
import shlex

from kreduce.model.reasons import Reason
from kreduce.model.settings import is_remote
from kreduce.model.spec import Spec
from kreduce_cli.cluster_flags import add_cluster_flags, connect, object_name, stop_on_signals
from kreduce_cli.job_flags import add_job_flags, options_of, read_job_flags
from kreduce_cli.printing import print_json, print_objects
from kreduce_cli.verdict import tell_verdict
from kreduce_client.errors import UsageError, say
from kreduce_client.request import JobRequest
from kreduce_operator.k8s.names import Manifest


def configure(parser: argparse.ArgumentParser) -> None:
    add_job_flags(parser)
    add_submit_flags(parser)


def execute(args: argparse.Namespace) -> int:
    return submit(read_job_flags(args), args)


MIN_TTL_SECONDS = 10


def _cpus(text: str) -> str:
    if not re.fullmatch(r"\d*\.?\d+|\d+m", text) or not float(text.rstrip("m")):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of CPUs, such as 2 or 500m")
    return text


def add_submit_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("submitting")
    add = group.add_argument
    add("--name", type=object_name, help="default: a new one each time")
    add("--replace", action="store_true", help="first delete an earlier job of that name")
    add("--image", help="the workers' image (default: the chart's)")
    add("--secret", metavar="NAME", type=object_name, action="append", help="as variables")
    add("--cpu", metavar="N", type=_cpus, help="CPUs for each worker")
    add("--gpu", metavar="N", type=int, help="NVIDIA GPUs for each worker")
    add("--skip-syntax-check", action="store_true", help="for code that needs a newer Python")
    mode = group.add_mutually_exclusive_group()
    mode.add_argument("--wait", action="store_true", help="follow the job, and exit as it does")
    mode.add_argument("--dry-run", action="store_true", help="only print the manifest")
    add("--schedule", metavar="CRON", help="make a CronJob, as in '0 2 * * *'")
    add("--json", action="store_true", help="print JSON in place of name or YAML")
    add_cluster_flags(parser)


def submit(request: JobRequest, args: argparse.Namespace) -> int:
    """Submits a job as the flags of `add_submit_flags` say, and returns the exit status."""
    from kreduce_client.cluster.submission import Submission

    stop_on_signals()
    with Submission(request, options_of(args), is_dry=args.dry_run) as submission:
        args.namespace = submission.options["namespace"]
        ttl = submission.spec.ttl_seconds_after_finished
        if (args.wait or args.schedule) and ttl is not None and ttl < MIN_TTL_SECONDS:
            raise UsageError(
                f"with {'--wait' if args.wait else '--schedule'}, set ttlSecondsAfterFinished to"
                f" {MIN_TTL_SECONDS} or more: the job could be deleted before its verdict is seen"
            )
        if args.schedule is not None:
            from kreduce_cli.scheduling import schedule

            if args.wait:
                raise UsageError("a scheduled job has no end to wait for: leave out --wait")
            schedule(submission, args, _same_cluster(args))
            return 0
        if args.dry_run:
            print_objects([*filter(None, [submission.files]), submission.job], args.json)
            return 0
        job = submission.send()
    return _report(job, submission.spec, args)


def _report(job: Manifest, spec: Spec, args: argparse.Namespace) -> int:
    from kreduce_cli.job_status import age_of, summary
    from kreduce_client.cluster.jobs import follow, read_progress

    name = job["metadata"]["name"]
    if not args.json:
        print(name, flush=True)
    if args.wait:
        with connect(args) as api:
            job = follow(api, job)
    if args.json:
        print_json(summary(job))
    if not args.wait:
        say(f"submitted; follow it with: kreduce status {name} --wait{_same_cluster(args)}")
        return 0
    status = tell_verdict(read_progress(job), "cache" in job["spec"], age_of(job))
    if step := _next_step(job, spec):
        say(step + _same_cluster(args))
    return status


def _next_step(job: Manifest, spec: Spec) -> str | None:
    name, status = job["metadata"]["name"], job["status"]
    if status["phase"] == "Succeeded":
        return f"done; read the result with: kreduce output {name}"
    if any(each["reason"] == Reason.INPUT_NOT_FOUND for each in status.get("conditions", [])):
        missing = (path for path in spec.input_paths if f"input {path} " in status["message"])
        if path := next(filter(None, map(_on_this_machine, missing)), None):
            top = re.sub(r"/[^/]*[*?[].*", "", path).rstrip("/")
            inside = os.path.basename(top) if top.startswith(("/", "..")) else top
            sides = [".", ""] if glob.has_magic(top) else [top, inside]
            copy = shlex.join([sides[0], f"{spec.storage.claim}:{sides[1]}"])
            return f"{path} is on this machine, and jobs read from the claim: kreduce cp {copy}"
    elif status.get("stages"):
        return f"what its tasks printed: kreduce logs {name}"
    return None


def _on_this_machine(path: str) -> str | None:
    """The path if it matches something here, or else its start that names archives here."""
    if is_remote(path):
        return None
    if glob.glob(path):
        return path
    starts = (path[:at] for at, sign in enumerate(path) if sign == "/")
    return next((each for each in starts if any(map(os.path.isfile, glob.iglob(each)))), None)


def _same_cluster(args: argparse.Namespace) -> str:
    flags = {"-n": args.namespace, "--context": args.context, "--kubeconfig": args.kubeconfig}
    return "".join(f" {flag} {shlex.quote(value)}" for flag, value in flags.items() if value)
