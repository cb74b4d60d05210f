"""Hadoop's properties: which are followed, ignored or refused."""

import re
from collections.abc import Iterable, Mapping

from kreduce.hadoop.old_names import NEW_NAMES, OLD_NAMES
from kreduce.model.reasons import Reason, TaskError

REDUCES = "mapreduce.job.reduces"
PARTITIONER = "mapreduce.job.partitioner.class"
PARTITIONER_OPTIONS = "mapreduce.partition.keypartitioner.options"
COMPARATOR = "mapreduce.job.output.key.comparator.class"
COMPARATOR_OPTIONS = "mapreduce.partition.keycomparator.options"
KEY_SEPARATOR = "mapreduce.map.output.key.field.separator"
OUTPUT_SEPARATOR = "mapreduce.output.textoutputformat.separator"
INPUT_FORMAT = "mapreduce.job.inputformat.class"
OUTPUT_FORMAT = "mapreduce.job.outputformat.class"
IDENTITIES = ("IdentityMapper", "IdentityReducer")
_COMPRESS = "mapreduce.output.fileoutputformat.compress"
_CODEC = f"{_COMPRESS}.codec"
_MIN_SPLIT = "mapreduce.input.fileinputformat.split.minsize"
_INPUT_KEY_END = "mapreduce.input.keyvaluelinerecordreader.key.value.separator"

_KNOWN = {
    *(REDUCES, PARTITIONER, PARTITIONER_OPTIONS, COMPARATOR, COMPARATOR_OPTIONS, KEY_SEPARATOR),
    *(OUTPUT_SEPARATOR, INPUT_FORMAT, OUTPUT_FORMAT, _COMPRESS, _CODEC, _MIN_SPLIT, _INPUT_KEY_END),
}
_ABOUT_THE_TASK = re.compile(
    r"mapreduce\.(job\.(id|name|local\.dir)|map\.input\.(file|start|length)"
    r"|output\.fileoutputformat\.outputdir|task\.(id|attempt\.id|ismap|partition))$"
)
_CLASSES = {
    PARTITIONER: ("HashPartitioner", "KeyFieldBasedPartitioner"),
    COMPARATOR: ("KeyFieldBasedComparator",),
    INPUT_FORMAT: ("TextInputFormat", "KeyValueTextInputFormat"),  # a mapper sees the same lines
    OUTPUT_FORMAT: ("TextOutputFormat",),
}
_CODECS = {"GzipCodec": "gzip", "BZip2Codec": "bz2", "ZStandardCodec": "zstd"}
_JAVA_CLASS = re.compile(r"([a-z_]\w*\.){2,}[A-Z][\w$]+|(?i:aggregate)")
_FOLLOWED = re.compile(
    r"stream\.(num\.(map|reduce)\.output\.key\.fields|non\.zero\.exit\.is\.failure"
    r"|(map|reduce)\.(in|out)put\.field\.separator|stderr\.reporter\.prefix)$"
)
_HADOOPS = re.compile(r"(mapred|mapreduce|stream|yarn|dfs|fs|io|ipc|hadoop|textinputformat)\.")
_CHANGES_THE_RESULT = re.compile(
    r"^stream\.((map|reduce)\.(in|out)put$|addenv)|ignoreKey|streamprocessor|\.class(es)?$"
    r"|\.skip\.|\.failures\.|\.cache\.(files|archives)|linespermap|recordreader|fieldsel"
    r"|record\.delimiter|output\.basename|inputdir|input\.dir$|^fs\.default"
)
_S3_ACCESS = re.compile(r"fs\.s3.*(endpoint|key|token)", re.IGNORECASE)


class JobConf:
    """Checked properties, under their new names. A user's own only go to the environment."""

    def __init__(self, *layers: Mapping[str, str]) -> None:
        self.values = {NEW_NAMES.get(k, k): v for layer in layers for k, v in layer.items()}
        spelled = {NEW_NAMES.get(name, name): name for layer in layers for name in layer}
        self.ignored: list[str] = []
        for name, value in self.values.items():
            if name in _CLASSES and class_name(value) not in _CLASSES[name]:
                only = " and ".join(_CLASSES[name])
                raise invalid(f"the Java class {value} is not supported: kreduce has {only}")
            known = name in _KNOWN or _FOLLOWED.match(name) or _ABOUT_THE_TASK.match(name)
            if known or not _HADOOPS.match(name):
                continue
            if _S3_ACCESS.match(name):
                raise invalid(f"{name} is not supported: S3 is set up with AWS_* variables")
            if name.endswith(".env"):
                raise invalid(f"{name} is not supported: use -cmdenv")
            if _CHANGES_THE_RESULT.search(name) and value != "text":
                raise invalid(f"{spelled[name]} is not supported, and would change the result")
            self.ignored.append(spelled[name])
        if class_name(self.get(INPUT_FORMAT)) == "KeyValueTextInputFormat":
            for name in (_INPUT_KEY_END, "stream.map.input.field.separator"):
                if self.separator(name) != b"\t":
                    raise invalid(
                        f"{spelled[name]} is not supported with KeyValueTextInputFormat: the "
                        "mapper gets each line as it is, so have the mapper split it instead"
                    )

    def get(self, name: str) -> str:
        return self.values.get(name, "")

    def flag(self, name: str, default: bool = False) -> bool:
        return {"true": True, "false": False}.get(self.get(name).strip().lower(), default)

    def number(self, name: str) -> int | None:
        if name not in self.values:
            return None
        if not re.fullmatch(r"\s*[0-9]{1,19}\s*", text := self.values[name]):
            raise invalid(f"{name} must be a whole number from 0, not {text!r}")
        return int(text)

    def separator(self, name: str, default: str = "\t") -> bytes:
        text = self.values.get(name, default)
        if "\n" in text or "\r" in text or not (text or name == OUTPUT_SEPARATOR):
            raise invalid(f"{name} cannot be {text!r}: give a separator without a line end")
        return b"\t" if text == r"\t" else text.encode()


def spec_fields(first: JobConf, last: JobConf) -> dict[str, str | int]:
    """The fields of the spec that do the work of some properties of the first and last step."""
    fields: dict[str, str | int] = {}
    if (size := first.number(_MIN_SPLIT) or 0) > 1 << 20:  # as some do to keep files whole
        fields["input.splitSize"] = min(size, 1 << 50)
    if last.flag(_COMPRESS):
        codec = last.get(_CODEC) or "org.apache.hadoop.io.compress.DefaultCodec"
        if class_name(codec) not in _CODECS:
            only = ", ".join(_CODECS)
            raise invalid(f"the codec {codec} is not supported: set {_CODEC} to one of {only}")
        fields["output.compression"] = _CODECS[class_name(codec)]
    return fields


def environment(properties: Mapping[str, object]) -> dict[str, str]:
    """Each property under all its names, spelled as Hadoop spells them for a command."""
    return {
        re.sub(r"[^0-9A-Za-z]", "_", spelling): str(value)
        for name, value in properties.items()
        for spelling in (name, *OLD_NAMES.get(name, ()))
    }


def class_name(name: str) -> str:
    """The short name of one of Hadoop's own classes. Any other stays as it is."""
    name = name.strip()
    return name.rpartition(".")[2] if name.startswith("org.apache.hadoop.") else name


def refuse_java_class(command: str) -> None:
    if _JAVA_CLASS.fullmatch(command) and class_name(command) not in IDENTITIES:
        raise invalid(f"{command} is a Java class, and not supported: write it as a command")


def tuning_notice(names: Iterable[str]) -> str:
    return f"ignored, as they only tune Hadoop: {', '.join(sorted(set(names)))}"


def invalid(message: str) -> TaskError:
    return TaskError(Reason.INVALID_JOB, message)
