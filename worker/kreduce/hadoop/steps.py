"""Makes a kreduce program of filters: lines are cut into pairs only for the shuffle."""

import codecs
import dataclasses
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from msgspec.structs import replace

from kreduce.formats.source import Piece
from kreduce.hadoop import jobconf
from kreduce.hadoop.call import Call, Filter
from kreduce.hadoop.jobconf import JobConf, invalid
from kreduce.hadoop.key_fields import key_hash, sort_key
from kreduce.hadoop.lines import Blocks, KeyRule, ungroup
from kreduce.hadoop.scripts import check_scripts
from kreduce.model.formats import DEFAULT_OUTPUT
from kreduce.model.settings import JobSettings, is_remote
from kreduce.model.spec import MAX_REDUCERS, Spec
from kreduce.model.work import Destination, Map, Reduce
from kreduce.observer import unobserved
from kreduce.program.model import Function, Input, Output, Program, Source, Step
from kreduce.tasks.context import TaskContext
from kreduce.tasks.input_reading import InputReader

Pairs = Iterable[tuple[Any, Any]]


@dataclass
class HadoopStep:
    """A filter that is None leaves the lines as they are."""

    conf: JobConf
    mapper: Filter | None
    combiner: Filter | None
    reducer: Filter | None
    reducers: int | None  # 0: no shuffle; None: as many as kreduce likes
    user_code: dict[str, list[Function | str]]  # the filters' functions and commands, by role


@dataclass
class HadoopJob:
    steps: list[HadoopStep]
    environment: Mapping[str, str]
    file_uri: Callable[[str], str]  # for a file on disk, by the name that the user gave it
    ignored: Sequence[str] = ()  # properties, which the first task names
    scripts: Sequence[str] = ()  # files of the commands that are not shipped with the job
    whole_files: bool = False  # the first mapper gets a file's path in place of its lines
    plain_methods: Sequence[str] = ()  # as in Program


def program_for(job: HadoopJob, settings: JobSettings) -> Program:
    _check_spec(settings.spec, job)
    runs = [_Run(job, number, settings.spec) for number in range(len(job.steps))]

    def begin_task(context: TaskContext) -> None:
        runs[context.work.step].context = context
        if kept := context.plan.header.code.modules:
            check_scripts(job.scripts, kept.since)
        if (
            job.ignored
            and isinstance(context.work, Map)
            and context.work.step == context.task.id.index == 0
        ):
            print(f"kreduce: {jobconf.tuning_notice(job.ignored)}", file=sys.stderr)

    whole_files = Input(splitter=lambda name, _: [(name, None)])
    source, steps = Source(whole_files if job.whole_files else Input(format="blocks")), []
    for number, run in enumerate(runs, 1):
        steps.append(run.as_step(str(number), source))
        source = Source(steps[-1])
    for step, written in zip(steps, job.steps, strict=True):
        step.user_code = written.user_code
        step.properties = {**written.conf.values, **job.environment}
    return Program(steps, [Output(source)], begin_task=begin_task, plain_methods=job.plain_methods)


@unobserved()
def make_executable(folder: str | None) -> None:
    """Makes all shipped files executable, as Hadoop does. The folder is this process's own."""
    for name in os.listdir(folder) if folder else ():
        os.chmod(f"{folder}/{name}", 0o755)


def _check_spec(spec: Spec, job: HadoopJob) -> None:
    if spec.input is None or spec.inputs:
        raise invalid(
            "a Streaming or mrjob job has one input, with no name: give it as input.paths"
        )
    unfit = {
        "input.format": spec.input.format,
        "output.format": spec.output.format not in (None, DEFAULT_OUTPUT),
        "maxBadRecords": spec.max_bad_records,
    }
    for name in filter(unfit.get, unfit):
        raise invalid(f"a Streaming or mrjob job passes all lines on as they are: leave out {name}")
    given = {
        "output.compression": spec.output.compression,
        "input.splitSize": spec.input.split_size,
    }
    for name, value in jobconf.spec_fields(job.steps[0].conf, job.steps[-1].conf).items():
        if given[name] is None:
            raise invalid(f"the job's Hadoop properties ask for {name}: set that field to {value}")
    for step in job.steps:
        if (step.reducers or 0) > MAX_REDUCERS:
            raise invalid(f"{jobconf.REDUCES} may be {MAX_REDUCERS}, not {step.reducers}")


class _Run:
    """The hooks of one step."""

    context: TaskContext

    def __init__(self, job: HadoopJob, number: int, spec: Spec) -> None:
        self._job = job
        self._step = step = job.steps[number]
        self._first, self._last = number == 0, number == len(job.steps) - 1
        conf = step.conf
        self._sort_key = sort_key(conf)

        def rule(side: str, joint: bytes) -> KeyRule:
            separator = conf.separator(f"stream.{side}.output.field.separator")
            fields = conf.number(f"stream.num.{side}.output.key.fields") or 1
            return KeyRule(separator, fields, joint, conf.flag("kreduce.streaming.trailing.tab"))

        out = conf.separator(
            jobconf.OUTPUT_SEPARATOR, spec.output.separator if self._last else "\t"
        )
        into_reducer = conf.separator("stream.reduce.input.field.separator")
        joint = into_reducer if step.reducer and step.reducers != 0 else out
        self._map_rule = rule("map", joint)
        self._reduce_rule = rule("reduce", out)
        # A combiner reads what a reducer does, so it may not write what the mapper does.
        self._combine_rule = rule("reduce", joint)
        if self._map_rule.separator == self._combine_rule.separator:
            self._combine_rule = self._map_rule

    def as_step(self, name: str, source: Source) -> Step:
        step = self._step
        if step.reducers == 0:
            return Step(name, [source], [None], map_task=self._map_only)
        hash_of, wrapped = key_hash(step.conf), self._sort_key is not None

        def partitioner(key: Any, count: int) -> int:
            return hash_of(key[-1] if wrapped else key) % count

        # With a count that is kreduce's choice no key has a known part, and its own hash is faster.
        as_hadoop = step.reducers != 1 and (step.reducers or step.conf.get(jobconf.PARTITIONER))
        return Step(
            name,
            [source],
            [None],
            map_task=lambda records: self._shuffled(self._mapped(records), self._map_rule),
            combine_task=self._combine if step.combiner else None,
            reduce_task=self._reduce,
            partitioner=partitioner if as_hadoop else None,
            reducers=step.reducers or 0,
        )

    def _map_only(self, records: Pairs) -> Pairs:
        return self._written(map(self._map_rule.rejoin, self._mapped(records)))

    def _combine(self, groups: Pairs) -> Pairs:
        assert self._step.combiner
        blocks = self._step.combiner(self._lines(groups), self._call("combiner"))
        return self._shuffled(blocks, self._combine_rule)

    def _reduce(self, groups: Pairs) -> Pairs:
        blocks = self._lines(groups)
        if self._step.reducer is None:
            return self._written(blocks)
        if self._partitions() > 1:  # the only reducer runs even so, as in a pipeline
            if not (first := next(blocks, None)):
                return ()  # Hadoop drops what a reducer without input writes
            blocks = chain([first], blocks)
        reduced = self._step.reducer(blocks, self._call("reducer"))
        return self._written(map(self._reduce_rule.rejoin, reduced))

    def _mapped(self, records: Pairs) -> Blocks:
        mapper = self._step.mapper or (lambda blocks, _: blocks)
        if not self._first:
            yield from mapper((block for _, block in records), self._call("mapper"))
            return
        # Not from `records`, which shows neither where a piece ends nor the empty files.
        input, encoding = InputReader(self.context, 0), "utf-8"
        if codecs.lookup(input.reader.options.encoding).name in ("utf-8", "utf-8-sig"):
            encoding = "latin-1"  # there and back, which leaves every byte as it is
            options = replace(input.reader.options, encoding=encoding)
            input.reader = dataclasses.replace(input.reader, options=options)
        for piece in input.own_pieces():
            call = self._call("mapper", piece)
            yield from mapper(self._read(input, piece, encoding, call), call)

    def _read(self, input: InputReader, piece: Piece, encoding: str, call: Call) -> Blocks:
        begun = piece.name if piece.start else None  # an archive's members each have their mark
        for batch in input.read(piece, None):
            call.place = batch.place
            if self._job.whole_files:
                yield os.fsencode(self.context.settings.resolve(piece.name))
            else:
                mark = b"" if batch.key == begun else codecs.BOM_UTF8
                yield batch.values[0].encode(encoding).removeprefix(mark)
                begun = batch.key

    def _shuffled(self, blocks: Blocks, rule: KeyRule) -> Pairs:
        pairs = chain.from_iterable(map(rule.pairs, blocks))
        if ordered := self._sort_key:
            return ((ordered(key), rest) for key, rest in pairs)
        return pairs

    def _lines(self, groups: Pairs) -> Blocks:
        return ungroup(((key[-1], values) for key, values in groups) if self._sort_key else groups)

    def _written(self, blocks: Blocks) -> Iterator[tuple[None, str | bytes]]:
        for block in blocks:
            yield None, block[:-1].decode(errors="surrogateescape") if self._last else block

    def _partitions(self) -> int:
        """The number of the step's reducers."""
        work = self.context.work
        if isinstance(work, Map):
            return work.outlets[0].partitions if work.outlets[0].to is Destination.SHUFFLE else 0
        assert isinstance(work, Reduce)
        return work.partitions

    def _call(self, role: str, piece: Piece | None = None) -> Call:
        task, settings, conf = self.context.task, self.context.settings, self._step.conf
        job = f"{settings.uid.replace('-', '')}_{self.context.work.step + 1:04}"
        is_map = isinstance(self.context.work, Map)
        name = f"{job}_{'m' if is_map else 'r'}_{task.id.index:06}"
        properties: dict[str, object] = {
            **conf.values,
            jobconf.REDUCES: self._partitions(),
            "mapreduce.job.id": f"job_{job}",
            "mapreduce.job.local.dir": os.getcwd(),
            "mapreduce.output.fileoutputformat.outputdir": settings.spec.output.path,
            "mapreduce.task.id": f"task_{name}",
            "mapreduce.task.attempt.id": f"attempt_{name}_{task.id.attempt}",
            "mapreduce.task.ismap": str(is_map).lower(),
            "mapreduce.task.partition": task.id.index,
        }
        if piece:
            uri = piece.name if is_remote(piece.name) else self._job.file_uri(piece.name)
            properties["mapreduce.map.input.file"] = uri
            properties["mapreduce.map.input.start"] = piece.start
            properties["mapreduce.map.input.length"] = piece.end - piece.start
        environment = {**jobconf.environment(properties), **self._job.environment}
        reporter = conf.values.get("stream.stderr.reporter.prefix", "reporter:").encode()
        return Call(role, environment, self.context.pulse, reporter)
