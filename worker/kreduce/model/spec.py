"""The spec of a MapReduceJob. The CRD and the reference page are generated from this model."""

import re
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct, field

from kreduce.model.formats import InputFormat, OutputFormat
from kreduce.model.quantity import SIZE_PATTERN, parse_size
from kreduce.model.rate import RATE_PATTERN, parse_rate

# With these, the status of the worst job still fits in etcd.
MAX_TASKS = 50_000
MAX_REDUCERS = 10_000
MAX_STEPS = 100
MAX_COUNTERS = 256
MAX_WORKERS, MAX_PROCESSES, MAX_CONCURRENCY = 10_000, 1024, 10_000
MAX_COUNTER_NAME = 128
NAME_PATTERN = "[A-Za-z0-9_][-A-Za-z0-9_]{0,62}"  # of an input
DEFAULT_CLAIM = "kreduce-data"

Compression = Literal["gzip", "bz2", "xz", "zstd"]
Quoting = Literal["double", "backslash", "none"]
Positive = Annotated[int, Meta(ge=1)]
Text = Annotated[str, Meta(min_length=1)]
Size = Positive | Annotated[str, Meta(pattern=SIZE_PATTERN)]
Allowance = Annotated[int, Meta(ge=0)] | Annotated[str, Meta(pattern=r"^[0-9]{1,3}(\.[0-9]+)?%$")]
ObjectName = Annotated[str, Meta(pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$", max_length=253)]


def doc(text: str) -> Meta:
    return Meta(description=text)


class Option(NamedTuple):
    """Marks a field that is also a flag of the command, and an option of kreduce_client."""

    metavar: str = ""  # it also tells the command how to parse the value
    name: str = ""  # if not the field's own


def allows_any(allowance: int | str) -> bool:
    return float(str(allowance).removesuffix("%")) > 0


class Model(Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    pass


class InputSpec(Model, kw_only=True):
    paths: Annotated[
        list[Text],
        doc(
            "Files, folders, globs, archives or tables. Relative: on the volume. Absolute: in the"
            " pod. Or s3://, az://, https://. Default: those of the job's Input."
        ),
    ] = []
    format: Annotated[
        InputFormat | None,
        doc("What a record is. Default: the job's input_format, or lines."),
        Option(name="input_format"),
    ] = None
    encoding: Annotated[
        Text, doc("The encoding of text input, by its Python name."), Option("NAME")
    ] = "utf-8"
    split_size: Annotated[
        Size | None,
        doc("Input a map task gets, such as 64Mi. Default: by the input's size and the workers."),
        Option("SIZE"),
    ] = None
    delimiter: Annotated[
        Annotated[str, Meta(min_length=1, max_length=1)] | None,
        doc("What separates CSV cells. Default: judged for each file."),
        Option("CHAR"),
    ] = None
    header: Annotated[
        Annotated[list[Text], Meta(min_length=1)] | None,
        doc("The names of the columns of CSV files that have no header row."),
        Option("A,B,C"),
    ] = None
    skip_rows: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        doc("The lines above the header of each CSV file. Default: judged for each file."),
        Option("N"),
    ] = None
    quoting: Annotated[
        Quoting | None,
        doc(
            "How a quote is written in a quoted CSV cell, or none for no quoting. Default: double."
        ),
        Option(),
    ] = None
    total_row: Annotated[
        Literal["drop", "keep"] | None,
        doc("What becomes of a last CSV row that sums up the others. Default: the job fails."),
        Option(),
    ] = None
    date_format: Annotated[
        Text | None,
        doc("A strptime format, for declared dates that could be read in two ways: %d/%m/%Y."),
        Option("FORMAT"),
    ] = None
    decimal: Annotated[
        Literal[".", ","] | None,
        doc("The decimal mark, for declared numbers that could be read in two ways."),
        Option(),
    ] = None
    sheet: Annotated[
        Text | None,
        doc("The sheet to read, of workbooks in which several hold data."),
        Option("NAME"),
    ] = None
    version: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        doc("A Delta table's version, or an Iceberg table's snapshot id. Default: the latest."),
        Option("N", "input_version"),
    ] = None

    def __post_init__(self) -> None:
        if self.split_size is not None:
            parse_size(self.split_size)


class OutputSpec(Model, kw_only=True):
    path: Annotated[
        Text,
        doc("The folder for part-00000, ... and, written last, _SUCCESS."),
        Option("DIR", "output"),
    ]
    format: Annotated[
        OutputFormat | None,
        doc("What a pair becomes. Default: the job's output_format, or text."),
        Option(name="output_format"),
    ] = None
    separator: Annotated[
        str, doc("What stands between key and value in text output."), Option("TEXT")
    ] = "\t"
    compression: Annotated[
        Compression | None, doc("Compresses the parts. Default: none."), Option()
    ] = None
    overwrite: Annotated[bool, doc("Replace an earlier job's output at this path."), Option()] = (
        False
    )
    append: Annotated[bool, doc("Add this job's rows to the output at this path."), Option()] = (
        False
    )
    overwrite_partitions: Annotated[
        bool,
        doc("Replace the folders of partition_by for which this job has rows, and keep the rest."),
        Option(),
    ] = False
    max_size: Annotated[
        Size | None,
        doc("A part that reaches about this size is closed, and the next begun. Default: none."),
        Option("SIZE"),
    ] = None

    def __post_init__(self) -> None:
        if self.overwrite + self.append + self.overwrite_partitions > 1:
            raise ValueError(
                "give only one of overwrite (--overwrite), append (--append) and"
                " overwritePartitions (--overwrite-partitions)"
            )
        if self.max_size is not None:
            parse_size(self.max_size)

    @property
    def keeps_old(self) -> bool:
        """Whether the job adds to the output that is there, and does not replace all of it."""
        return self.append or self.overwrite_partitions


class Storage(Model, kw_only=True):
    claim_name: Annotated[
        ObjectName | None,
        doc(
            "The PVC for relative paths, mounted at /data. Made if missing, and never deleted."
            f" Default: {DEFAULT_CLAIM}, if a path needs one."
        ),
    ] = None
    size: Annotated[Size, doc("The size of the claim, if kreduce has to make it.")] = "10Gi"
    scratch: Annotated[
        Text | None,
        doc(
            "Where intermediate files lie. Default: .kreduce on the claim, or beside S3 output;"
            " for kreduce run, $TMPDIR."
        ),
    ] = None
    keep: Annotated[bool, doc("Keep intermediate files until the job is deleted.")] = False

    @property
    def claim(self) -> str:
        return self.claim_name or DEFAULT_CLAIM


class Streaming(Model, kw_only=True):
    mapper: Annotated[Text | None, doc("A command, run without a shell. Default: cat.")] = None
    combiner: Annotated[Text | None, doc("A command for a map task's sorted lines.")] = None
    reducer: Annotated[
        Text | None, doc("A command for lines sorted by key, or NONE for no sort. Default: cat.")
    ] = None
    partitioner: Annotated[
        Text | None, doc("Hadoop's KeyFieldBasedPartitioner. Default: its HashPartitioner.")
    ] = None
    jobconf: Annotated[dict[str, str], doc("Hadoop's properties, as given with -D.")] = {}
    env: Annotated[dict[str, str], doc("Variables for the commands, as given with -cmdenv.")] = {}


class StepSpec(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What one step asks for: in its code, or in `spec.steps`, which wins."""

    resources: Annotated[dict[str, Any] | None, doc("Its workers' own, over the job's.")] = None
    template: Annotated[dict[str, Any] | None, doc("Its workers' own, over the job's.")] = None
    workers: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_WORKERS)] | None,
        doc("The most workers for it. May be changed while the job runs."),
    ] = None
    processes: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_PROCESSES)] | None,
        doc("Task processes in each of its workers."),
    ] = None
    concurrency: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_CONCURRENCY)] | None,
        doc("Calls of its mapper that each task process has under way at once."),
    ] = None
    rate: Annotated[
        Annotated[str, Meta(pattern=RATE_PATTERN)] | None,
        doc("The most calls of its mapper in the job: 50/s, 3000/min or 1000/h. May be changed."),
    ] = None

    def __post_init__(self) -> None:
        if self.rate is not None:
            parse_rate(self.rate)


class Spec(Model, kw_only=True):
    app: Annotated[Text | None, doc("A bundled app, or an importable module.")] = None
    code: Annotated[Text | None, doc("The job's Python source, in place of app.")] = None
    streaming: Annotated[
        Streaming | None, doc("Hadoop Streaming commands, in place of app or code.")
    ] = None
    args: Annotated[list[str], doc("The options of an mrjob job, as given after --.")] = []
    input: Annotated[InputSpec | None, doc("What the job reads: a graph's Input().")] = None
    inputs: Annotated[
        dict[str, InputSpec],
        Meta(max_length=MAX_STEPS),
        doc("What each Input(NAME) of a graph reads, by NAME. Each has the fields of input."),
    ] = {}
    output: Annotated[OutputSpec, doc("What the job writes.")]
    storage: Annotated[Storage, doc("Where files lie.")] = field(default_factory=Storage)
    cache: Annotated[
        Text | None,
        doc("A folder in which finished tasks outlive the job. A later job redoes only the rest."),
        Option("DIR"),
    ] = None
    params: Annotated[dict[str, str], doc("Strings for kreduce.params.")] = {}
    files_from: Annotated[
        ObjectName | None,
        doc("A ConfigMap whose files, as at the job's start, lie in the task's working folder."),
    ] = None
    stored_files: Annotated[
        list[Text],
        doc("Archives of files too large for a ConfigMap, which `kreduce submit` has stored."),
    ] = []
    requirements: Annotated[
        list[Text], doc("Lines of a pip requirements file, installed once in each pod.")
    ] = []
    limit: Annotated[
        Positive | None,
        doc("For a trial: read only this many records of each input, and use no cache."),
        Option("N"),
    ] = None
    profile: Annotated[
        bool, doc("Measure where tasks spend their time: see status.profile."), Option()
    ] = False
    workers: Annotated[
        Positive,
        Meta(le=MAX_WORKERS),
        doc("The most worker pods. May be changed while the job runs."),
        Option("N"),
    ] = 4
    processes: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_PROCESSES)] | None,
        doc("Task processes in each worker. Default: its CPUs."),
        Option("N"),
    ] = None
    reducers: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_REDUCERS)] | None,
        doc("Reduce partitions, and so output files. Default: by the input's size."),
        Option("N"),
    ] = None
    image: Annotated[Text | None, doc("The workers' image. Default: the chart's.")] = None
    resources: Annotated[dict[str, Any] | None, doc("A worker's requests and limits.")] = None
    template: Annotated[
        dict[str, Any] | None,
        doc("A pod template, merged over kreduce's own. The container is named worker."),
    ] = None
    steps: Annotated[
        dict[str, StepSpec],
        Meta(max_length=MAX_STEPS),
        doc("Settings of single steps, by NAME. They win over the code's."),
    ] = {}
    max_memory: Annotated[
        Size | None,
        doc(
            "The most that a task gets after running out of memory. Default: 4 times its worker's."
        ),
        Option("SIZE"),
    ] = None
    max_attempts: Annotated[
        Positive,
        doc("Failed attempts of one task that fail the job. Evictions do not count."),
        Option("N"),
    ] = 4
    max_bad_records: Annotated[
        Allowance,
        doc("Input records that may be skipped: a number, or a percentage such as 1%."),
        Option("MOST"),
    ] = 0
    max_bad_files: Annotated[
        Allowance,
        doc("Damaged input files that may be skipped whole: a number, or a percentage such as 1%."),
        Option("MOST"),
    ] = 0
    backup_tasks: Annotated[bool, doc("Run a second attempt of a straggling task.")] = True
    task_timeout_seconds: Annotated[
        Positive | None, doc("The longest an attempt may go without progress. Default: no limit.")
    ] = None
    start_timeout_seconds: Annotated[
        Positive,
        doc("The longest the job waits for storage, or for a worker unless it waits its turn."),
    ] = 600
    suspend: Annotated[bool, doc("Remove the pods, and keep the finished tasks.")] = False
    active_deadline_seconds: Annotated[
        Positive | None, doc("Fail the job this long after it started or was last resumed.")
    ] = None
    ttl_seconds_after_finished: Annotated[
        Annotated[int, Meta(ge=0)] | None, doc("Delete the job this long after it ended.")
    ] = None

    def __post_init__(self) -> None:
        if [self.app, self.code, self.streaming].count(None) != 2:
            raise ValueError("give exactly one of app, code and streaming")
        if bad := [name for name in self.inputs if not re.fullmatch(NAME_PATTERN, name)]:
            raise ValueError(f"an input's name has letters, digits, - and _, unlike {bad[0]!r}")
        if self.max_memory is not None:
            parse_size(self.max_memory)
        if self.limit:
            self.cache = None

    @property
    def all_inputs(self) -> dict[str, InputSpec]:
        """`input` has the name ""."""
        return ({"": self.input} if self.input else {}) | self.inputs

    def input_named(self, name: str) -> InputSpec:
        """An Input with paths of its own needs none. `input` with no paths is for all of those."""
        common = self.input if self.input and not self.input.paths else InputSpec()
        return self.all_inputs.get(name) or common

    @property
    def input_paths(self) -> list[str]:
        return [path for each in self.all_inputs.values() for path in each.paths]
