"""Where a reduce task names its heaviest keys. Keys are users' data, such as e-mail addresses."""

import sys

from kreduce.model.quantity import show_size
from kreduce.model.work import Reduce
from kreduce.program.job_errors import printable
from kreduce.tasks.context import TaskContext

_LEAST_BYTES = 16 << 10  # below this, no key slows a task


def report_heavy_keys(context: TaskContext) -> dict[str, int]:
    """Returns the keys for the status, which all who may list jobs can read: none, unless the job
    is profiled. Otherwise those that make up much of the task go to its log.
    """
    sizes = {printable(key): size for key, size in context.report.heavy_keys.most_common()}
    if context.settings.spec.profile:
        return sizes
    whole = context.report.bytes_read
    heavy = {key: size for key, size in sizes.items() if size > max(_LEAST_BYTES, whole / 10)}
    is_one_of_several = isinstance(context.work, Reduce) and context.work.partitions > 1
    if is_one_of_several and sum(heavy.values()) > whole / 3:
        named = ", ".join(f"{key} ({show_size(size)})" for key, size in heavy.items())
        task = f"{context.task.id.stage}/{context.task.id.index}"
        print(f"{task} read {show_size(whole)}; its heaviest keys: {named}", file=sys.stderr)
    return {}
