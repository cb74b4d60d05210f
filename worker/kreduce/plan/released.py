"""Plan files of version 1, with which a running or suspended job may come from the first release.

Such a file does not say what its stages do. Its job is a chain of steps, and a chain is still laid
out with the same stages and file names, so the work can be derived.
"""

import msgspec

from kreduce.plan.layout import lay_out
from kreduce.plan.work import AnyWork, CommitWork, Feed
from kreduce.program.model import Program
from kreduce.protocol.coordinator_pb2 import Task
from kreduce.spec import InputFormat, OutputFormat
from kreduce.stages import split_run_name

MAGIC = b"krplan\x00\x01"


class Header(msgspec.Struct):
    splits: int
    input_format: InputFormat | None
    output_format: OutputFormat
    files: str | None


def work_of_stages(program: Program, splits: int, task: Task) -> dict[str, AnyWork]:
    return lay_out(program, [splits], lambda step: task.released_tasks[f"reduce-{step.name}"])[1]


def work_of_commit(task: Task) -> CommitWork:
    """After the plan, a commit reads the last stage, and then the first if that is another."""
    last, first = (split_run_name(task.reads[at].stage)[0] for at in (1, -1))
    return CommitWork(parts=[[Feed(last)]], skipping=[first])
