"""Parses the command line, and loads only the command that was called."""

import argparse
import gc
import importlib
import os
import signal
import sys

from kreduce_cli.errors import CommandError, say

# Each has a module in kreduce_cli.commands, with configure(parser) and execute(args) -> int.
COMMANDS = {
    "run": "run a job on this machine",
    "worker": "join a job started with `kreduce run --listen`",
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib.metadata import version

        print(f"kreduce {version('kreduce')}")
        parser.exit()


def build_parser(only: str | None = None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kreduce", description="MapReduce for Kubernetes.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, allow_abbrev=False)
        if only in (None, name):
            _configure(command, name)
    return parser


def _configure(parser: argparse.ArgumentParser, name: str) -> None:
    module = importlib.import_module(f"kreduce_cli.commands.{name}")
    parser.description = module.__doc__
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    module.configure(parser)
    parser.set_defaults(execute=module.execute)


def _parse(arguments: list[str]) -> argparse.Namespace:
    if not arguments or arguments[0] not in COMMANDS:
        return build_parser(only="").parse_args(arguments)
    # On its own, a command's parser can take flags between its other arguments.
    parser = argparse.ArgumentParser(prog=f"kreduce {arguments[0]}", allow_abbrev=False)
    _configure(parser, arguments[0])
    return parser.parse_intermixed_args(arguments[1:])


def main() -> int:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # we say what went wrong ourselves
    args = _parse(sys.argv[1:])
    try:
        status: int = args.execute(args)
        sys.stdout.flush()
        return status
    except CommandError as error:
        say(str(error))
        return error.status
    except KeyboardInterrupt:
        say("interrupted")
        return 128 + signal.SIGINT
    except BrokenPipeError:  # as in `kreduce run ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    finally:
        gc.freeze()  # spares the exit a last collection of all that was imported
