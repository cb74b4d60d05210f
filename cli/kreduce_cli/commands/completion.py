"""Print the script that completes kreduce's commands and flags in a shell.

eval "$(kreduce completion bash)"                 # in ~/.bashrc
kreduce completion zsh > "${fpath[1]}/_kreduce"
kreduce completion fish > ~/.config/fish/completions/kreduce.fish
"""

import argparse

import shtab

from kreduce_cli.parser import build_parser

_PATHS = {"JOB", "INPUT", "DIR", "PATH", "FILE", "FILE|NAME", "DIR|NAME", "FILE.html", "SRC", "DST"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh"))


def execute(args: argparse.Namespace) -> int:
    print(shtab.complete(build_parser(_mark_paths), args.shell))
    return 0


def _mark_paths(command: argparse.ArgumentParser) -> None:
    for action in command._actions:
        if action.metavar in _PATHS:
            action.complete = shtab.FILE  # type: ignore[attr-defined]
