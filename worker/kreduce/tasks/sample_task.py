"""The sample task: maps a little of the input, and cuts the keys into ranges of like size."""

from kreduce.core import CallSink, Merge, Router, encode_key
from kreduce.plan.work import Sample
from kreduce.tasks.context import TaskContext
from kreduce.tasks.edges import Edges
from kreduce.tasks.input_reading import InputReader
from kreduce.tasks.mapping import map_batches, map_pairs
from kreduce.tasks.sample_places import input_heads, some_blocks
from kreduce.tasks.sampling import KeySample, quiet_skipper


def run_sample(context: TaskContext, work: Sample) -> None:
    sample, skipper = KeySample(context), quiet_skipper(context)
    keeping = CallSink(lambda key, _: encode_key(key), sample.add)
    sink = Router([keeping], {}, strict=False)  # tagged pairs do not reach the reducers
    for reading in work.readings:
        source = context.source_of(reading)
        if not isinstance(source, Edges):
            batches = input_heads(InputReader(context, source), work.partitions, skipper)
            map_batches(context, reading.source, batches, sink, skipper)
        elif source.has_tables:
            from kreduce.tasks.tables.files import TableFiles, as_pairs

            batches = as_pairs(TableFiles(context, source).heads(work.partitions))
            map_batches(context, reading.source, batches, sink, None)
        else:
            with source.blaming_makers():
                cursor = Merge([some_blocks(context, source, work.partitions)])
                map_pairs(context, reading.source, cursor, sink)
    sample.write_bounds(work.partitions)
