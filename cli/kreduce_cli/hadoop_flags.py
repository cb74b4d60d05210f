"""The flags of `hadoop jar hadoop-streaming.jar`, and the spec that they describe."""

import argparse
import os
import re

from kreduce.hadoop import jobconf
from kreduce.inputs.globs import split_at_commas
from kreduce.model.paths import without_query
from kreduce.model.reasons import TaskError
from kreduce_cli.job_flags import assignment, options_of
from kreduce_client.describing import with_options
from kreduce_client.errors import UsageError
from kreduce_client.request import Fields, JobRequest, set_field

_REFUSED = (
    *("-archives", "-cacheArchive", "-conf", "-additionalconfspec", "-fs", "-dfs"),
    *("-inputreader", "-io", "-mapdebug", "-reducedebug"),
)
_CLASS_FLAGS = {"inputformat": jobconf.INPUT_FORMAT, "outputformat": jobconf.OUTPUT_FORMAT}
_IGNORED = ("-libjars", "-jt")  # a class in a jar is refused where the job names it
_IGNORED_SWITCHES = ("-verbose", "-lazyOutput")


def add_hadoop_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("Hadoop's flags").add_argument

    def repeated(flags: str, metavar: str, help: str, **how: object) -> None:
        options = {"action": "extend", "nargs": "+", "default": [], **how}
        add(*flags.split(), metavar=metavar, help=help, **options)  # type: ignore[arg-type]

    repeated("-input", "PATH", "files, folders or globs", required=True)
    add("-output", metavar="DIR", help="the output folder")
    add("-mapper", metavar="COMMAND", help="default: lines pass as they are")
    add("-combiner", metavar="COMMAND", help="runs on the sorted lines of a map task")
    add("-reducer", metavar="COMMAND", help="default: lines are only sorted; NONE: not even that")
    add("-numReduceTasks", metavar="N", help="default: 1; 0 is the same as -reducer NONE")
    add("-partitioner", metavar="CLASS", help="KeyFieldBasedPartitioner or HashPartitioner")
    repeated("-file", "PATH", "a script or side data, for the working folder")
    repeated("-files -cacheFile", "PATH[#NAME],...", "the same, perhaps under other names")
    repeated("-cmdenv", "NAME=VALUE", "an environment variable", type=assignment)
    repeated("-D -jobconf", "NAME=VALUE", "a property", type=assignment)
    for flag in (*(f"-{name}" for name in _CLASS_FLAGS), *_REFUSED, *_IGNORED):
        add(flag, help=argparse.SUPPRESS)
    add("-help", "-info", help=argparse.SUPPRESS, action="help")
    for flag in _IGNORED_SWITCHES:
        add(flag, help=argparse.SUPPRESS, action="store_true")


def read_hadoop_flags(args: argparse.Namespace) -> tuple[JobRequest, list[str]]:
    """Returns the job, and the flags and properties that are ignored."""
    given = {f"-{name}": value for name, value in vars(args).items() if value}
    for flag in filter(given.get, _REFUSED):
        if (flag, given[flag]) != ("-io", "text"):
            raise UsageError(f"{flag} {given[flag]} is not supported: see docs/migrating.md")
    properties = dict(args.D)
    for flag, name in {**_CLASS_FLAGS, "numReduceTasks": jobconf.REDUCES}.items():
        if (value := getattr(args, flag)) is not None:
            properties.pop(name, None)  # the flag comes last, and so wins over either name
            properties[name] = value
    try:
        partitioner = {jobconf.PARTITIONER: args.partitioner} if args.partitioner else {}
        conf = jobconf.JobConf(properties, partitioner)
        conf.number(jobconf.REDUCES)
        implied = jobconf.spec_fields(conf, conf)
        for command in (args.mapper, args.combiner, args.reducer):
            jobconf.refuse_java_class(command or "")
    except TaskError as error:
        raise UsageError(error.message) from None

    streaming = {name: getattr(args, name) for name in ("mapper", "combiner", "reducer")}
    streaming |= {"partitioner": args.partitioner, "jobconf": properties, "env": dict(args.cmdenv)}
    fields: Fields = {
        "streaming": {name: value for name, value in streaming.items() if value not in (None, {})},
        "input": {"paths": [path for text in args.input for path in _input_paths(text)]},
    }
    for path, value in implied.items():
        set_field(fields, path, value)
    request = with_options(JobRequest(fields), {**options_of(args), "files": ()})
    if "path" in fields.get("output", {}):
        fields["output"]["path"] = _path(fields["output"]["path"])
    files = _name_files([*args.file, *(each for text in args.files for each in text.split(","))])
    ignored = [*filter(given.get, _IGNORED + _IGNORED_SWITCHES)]
    if args.submit:  # else the first task is heard, which names the properties
        ignored += conf.ignored
    return request._replace(files=files), ignored


def _input_paths(text: str) -> list[str]:
    if text.startswith(("http://", "https://", "iceberg://")):  # a comma is a part of it
        return [text]
    return [_path(each) for each in split_at_commas(text) if each]


def _path(text: str) -> str:
    path = re.sub(r"^s3[an]://", "s3://", re.sub(r"^file:(//)?", "", text))
    if re.match(r"(?!s3:|az:)\w+://|hdfs:", path):
        raise UsageError(
            f"kreduce cannot reach {without_query(text)}: copy it to a folder or to s3://"
        )
    return path


def _name_files(entries: list[str]) -> dict[str, str]:
    files: dict[str, str] = {}
    for entry in filter(None, entries):
        path, _, name = _path(entry).partition("#")
        name = name or os.path.basename(os.path.abspath(path))
        if not (os.path.isfile(path) or os.path.isdir(path)):
            raise UsageError(f"cannot ship {entry}: it is not a file on this machine")
        if os.sep in name or name in (".", ".."):
            raise UsageError(f"cannot ship {entry}: the name after # must be a plain file name")
        if not os.path.samefile(files.setdefault(name, path), path):
            raise UsageError(f"{path} and {files[name]} would both be called {name}: add #NAME")
    return files
