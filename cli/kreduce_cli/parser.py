"""Parses the command line, and loads only the command that was called."""

import argparse
import importlib
from collections.abc import Callable

# Each has a module in kreduce_cli.commands, with configure(parser) and execute(args) -> int.
COMMANDS = {
    "run": "run a job on this machine",
    "cp": "copy files to or from a claim",
    "ls": "list files on a claim",
    "rm": "remove files from a claim",
    "submit": "run a job on the cluster",
    "status": "show how far a job is, or list the jobs",
    "logs": "print what a job's code printed",
    "output": "print or save a job's result",
    "commit": "finish the commit of a job that ended in the middle of it",
    "inspect": "print an intermediate file as JSON Lines",
    "ui": "open the operator's page of jobs",
    "streaming": "run a Hadoop Streaming job, here or on the cluster",
    "worker": "join a job started with `kreduce run --listen`",
    "completion": "print a completion script for a shell",
}
_DAILY_LOOP = """try a job here, then run it on the cluster:
  kreduce run job.py 'books/*.txt'
  kreduce cp books kreduce-data:books
  kreduce submit job.py 'books/*.txt' -o counts --name counts --wait
  kreduce output counts

`kreduce COMMAND --help` has each command's flags and examples."""


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib.metadata import version

        print(f"kreduce {version('kreduce')}")
        parser.exit()


def build_parser(
    prepare: Callable[[argparse.ArgumentParser], None] | None = None,
) -> argparse.ArgumentParser:
    """Builds the top parser. With `prepare`, which gets each command's parser, it loads them."""
    parser = argparse.ArgumentParser(
        prog="kreduce",
        description="MapReduce for Kubernetes.",
        epilog=_DAILY_LOOP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, allow_abbrev=False)
        if prepare:
            _configure(command, name)
            prepare(command)
    return parser


def _configure(parser: argparse.ArgumentParser, name: str) -> None:
    module = importlib.import_module(f"kreduce_cli.commands.{name}")
    parser.description = module.__doc__
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    module.configure(parser)
    parser.set_defaults(execute=module.execute)


def parse(arguments: list[str]) -> argparse.Namespace:
    if not arguments or arguments[0] not in COMMANDS:
        return build_parser().parse_args(arguments)
    # On its own, a command's parser can take flags between its other arguments.
    parser = argparse.ArgumentParser(prog=f"kreduce {arguments[0]}", allow_abbrev=False)
    _configure(parser, arguments[0])
    if "--" in arguments and parser.get_default("job_args") is not None:
        cut = arguments.index("--")
        parser.set_defaults(job_args=arguments[cut + 1 :])
        arguments = arguments[:cut]
    args, unknown = parser.parse_known_intermixed_args(arguments[1:])
    if unknown:
        takes_options = parser.get_default("job_args") is not None
        hint = " (an mrjob job's own options go after --)" if takes_options else ""
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    return args
