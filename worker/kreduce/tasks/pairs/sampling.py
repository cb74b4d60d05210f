"""The sample of a Step with `total_order`."""

from collections.abc import Callable

from kreduce.core import CallSink, Router, Sink, encode_key
from kreduce.tasks.context import TaskContext
from kreduce.tasks.input_reading import InputReader
from kreduce.tasks.sample_places import input_heads
from kreduce.tasks.sampling import quiet_skipper
from kreduce.tasks.streams import InputRecords, Stream


def key_sink(context: TaskContext, source: int, add: Callable[[bytes], None]) -> Sink:
    keys = CallSink(lambda key, _: encode_key(key), add)
    return Router([keys], {}, strict=False)  # tagged pairs do not reach the reducers


def sample_input(context: TaskContext, index: int, source: int, partitions: int) -> Stream:
    skipper = quiet_skipper(context)
    return InputRecords(input_heads(InputReader(context, index), partitions, skipper), skipper)
