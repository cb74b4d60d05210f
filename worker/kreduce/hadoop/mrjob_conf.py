"""Refuses an mrjob.conf that would change a job's result.

It is not followed: it has a section for each of mrjob's runners, and kreduce is none of them. Its
variables may also be secrets, which must not get into a job's resource unasked.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import yaml
from mrjob.conf import combine_dicts, combine_lists, find_mrjob_conf, load_opts_from_mrjob_conf

from kreduce.hadoop.jobconf import JobConf, invalid
from kreduce.model.reasons import TaskError

_RUNNERS = ("inline", "local", "hadoop", "emr", "dataproc", "spark")


def refuse_conf(args: list[str]) -> None:
    """`args` are the job's own options. As in mrjob, they win over the file."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--no-conf", action="store_true")
    parser.add_argument("-r", "--runner", nargs="?")
    parser.add_argument("--cmdenv", nargs="?", action="append", default=[])
    parser.add_argument("-D", "--jobconf", nargs="?", action="append", default=[])
    given = parser.parse_known_args(args)[0]
    if given.no_conf or not (path := find_mrjob_conf()):
        return
    without = "add --no-conf after -- to do without the file"
    try:
        runners = [given.runner] if given.runner else _RUNNERS
        found = sorted({each for runner in runners for each in _settings(path, runner, given)})
    except (OSError, yaml.YAMLError, AttributeError, TypeError, ValueError) as error:
        raise invalid(f"cannot read {path} ({type(error).__name__}): {without}") from None
    if found:
        raise invalid(
            f"{path} sets {', '.join(found)}, and kreduce does not follow it: give what the job"
            f" needs after --, as --cmdenv NAME=VALUE or -D NAME=VALUE, and {without}"
        )


def _settings(path: str, runner: str, given: argparse.Namespace) -> Iterator[str]:
    """The names alone, of those that count."""
    layers = [options for _, options in load_opts_from_mrjob_conf(runner, path)]
    if combine_lists(*(each.get("setup") for each in layers)):
        yield "setup"
    for kind in ("cmdenv", "jobconf"):
        replaced = {str(each).partition("=")[0] for each in getattr(given, kind)}
        for name, value in combine_dicts(*(each.get(kind) for each in layers)).items():
            if name not in replaced and not (kind == "jobconf" and _only_tunes(name, value)):
                yield f"{kind} {name}"


def _only_tunes(name: str, value: Any) -> bool:
    try:
        return value is None or bool(JobConf({name: str(value)}).ignored)
    except TaskError:
        return False
