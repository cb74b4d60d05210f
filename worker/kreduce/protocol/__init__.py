"""The protocol of coordinator.proto: its constants, and views of its messages."""

from collections.abc import Mapping
from typing import TypeVar

from kreduce.model.lineage import Lineage
from kreduce.model.ranges import ungroup_ranges
from kreduce.model.shapes import WorkerShape
from kreduce.model.stages import split_run_name
from kreduce.protocol.coordinator_pb2 import Counters, Handover, Shape, Task, Winners

SERVER_NAME = "kreduce"  # in the certificate, whatever the address
NO_BANDWIDTH_PINGS = ("grpc.http2.bdp_probe", 0)  # a ping with each small call doubles the packets
EMPTY = "empty"
_Value = TypeVar("_Value")


def pack_counters(counters: Mapping[str, float]) -> Counters:
    return Counters(
        ints={name: value for name, value in counters.items() if isinstance(value, int)},
        floats={name: value for name, value in counters.items() if not isinstance(value, int)},
    )


def unpack_counters(counters: Counters) -> dict[str, float]:
    return {**counters.ints, **counters.floats}


def file_name(index: int, attempt: str) -> str:
    """What an attempt calls its file, in its stage's folder."""
    return f"{index:05}-{attempt}"


def winning_files(winners: Winners) -> dict[int, str]:
    """The file name of each task that wrote one, in the order of their records."""
    attempts = in_order(winners, ungroup_ranges(winners.tasks)).items()
    return {index: file_name(index, attempt) for index, attempt in attempts if attempt != EMPTY}


def in_order(winners: Winners, by_task: Mapping[int, _Value]) -> dict[int, _Value]:
    order = lineage_of(winners).in_order() if winners.handovers else sorted(by_task)
    return {task: by_task[task] for task in order if task in by_task}


def lineage_of(winners: Winners) -> Lineage:
    return Lineage(winners.total, ((each.task, each.pieces) for each in winners.handovers))


def pack_handovers(lineage: Lineage) -> list[Handover]:
    return [Handover(task=task, pieces=count) for task, count in lineage.handovers]


def log_heading(task: str, attempt: str) -> bytes:
    """Stands above an attempt's lines in a pod's log, and in `kreduce logs`."""
    return f"==> {task}, attempt {attempt} <==\n".encode()


def winners_of(task: Task, stage: str) -> Winners:
    """No task reads two rounds of one stage, so the name is enough."""
    return next(each for each in task.reads if split_run_name(each.stage)[0] == stage)


def pack_shape(shape: WorkerShape) -> Shape:
    return Shape(step=shape.step, doublings=shape.doublings, can_grow=shape.can_grow)
