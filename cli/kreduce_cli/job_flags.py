"""The flags that `run` and `submit` share."""

import argparse
import csv
from typing import Any, get_args

from kreduce.model.quantity import parse_size
from kreduce_client.describing import describe_job
from kreduce_client.options import FIELDS, SUBMIT_OPTIONS, Field, Options
from kreduce_client.request import JobRequest, holds_text


def size(text: str) -> str:
    try:
        parse_size(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    return text


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def _allowance(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _separator(text: str) -> str:
    return "\t" if text == r"\t" else text


def _names(text: str) -> list[str]:
    """Reads names as a row of a CSV file, so a name in quotes may hold a comma."""
    try:
        return [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]
    except csv.Error:
        raise argparse.ArgumentTypeError(f"{text!r} is not one row of names") from None


def _parsing(field: Field) -> dict[str, Any]:
    if field.type is bool:
        return {"action": "store_const", "const": True}
    if not field.metavar:
        return {"choices": get_args(get_args(field.type)[0])}  # of a Literal that may be None
    parsers = {"N": int, "MOST": _allowance, "SIZE": size, "A,B,C": _names}
    return {"type": (parsers | dict.fromkeys(["CHAR", "TEXT"], _separator)).get(field.metavar)}


def add_job_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", metavar="JOB", help="a .py file, an app, a module or a manifest")
    parser.add_argument("inputs", metavar="INPUT", nargs="*", help="files, folders or globs")
    parser.add_argument(
        "--input",
        dest="named_inputs",
        metavar="NAME=PATH",
        type=assignment,
        action="append",
        default=[],
        help="a file, folder or glob for the job's Input(NAME)",
    )
    parser.epilog = "An mrjob job's own options go last, after --."
    parser.set_defaults(job_args=[])
    add_field_flags(parser)


def add_field_flags(parser: argparse.ArgumentParser) -> None:
    def field(flags: str, help: str, metavar: str | None = None, **how: Any) -> None:
        parser.add_argument(*flags.split(), help=help, metavar=metavar, **how)

    for name, each in FIELDS.items():
        flags = "-o " * (name == "output") + f"--{name.replace('_', '-')}"
        field(flags, each.doc.replace("%", "%%"), each.metavar or None, **_parsing(each))
    field("--memory", "A worker's limit.", "SIZE", type=size)
    field("--requirements", "A pip requirements file, for the workers.", "FILE")
    field("--date", "The day for {{date}} in paths and params. Default: today.", "YYYY-MM-DD")
    field("--time-zone", "That of today, and of a schedule. Default: UTC.", "ZONE")

    def repeated(flag: str, metavar: str, help: str, **how: Any) -> None:
        field(flag, help, metavar, action="append", default=[], **how)

    repeated("--param", "K=V", "A string for kreduce.params.", type=assignment)
    repeated("--env", "K=V", "An environment variable for the workers.", type=assignment)
    repeated("--file", "PATH", "A file or folder, for the working folder.")
    repeated("--set", "FIELD=VALUE", "Any other field: taskTimeoutSeconds=60.", type=assignment)


def options_of(args: argparse.Namespace) -> Options:
    """The flags that were given, as the keyword arguments of kreduce_client."""
    given = vars(args) | {"params": dict(args.param), "env": dict(args.env), "files": args.file}
    given["args"] = given.get("job_args") or None
    given["set"] = {path: text if holds_text(path) else _parse(text) for path, text in args.set}
    return {name: v for name, v in given.items() if name in SUBMIT_OPTIONS and v is not None}


def read_job_flags(args: argparse.Namespace) -> JobRequest:
    inputs = {"": args.inputs}
    for name, path in args.named_inputs:
        inputs.setdefault(name, []).append(path)
    return describe_job(args.job, inputs, options_of(args))


def _parse(text: str) -> object:
    import yaml

    try:
        return yaml.safe_load(text) if text.strip() else text
    except yaml.YAMLError:
        return text
