"""Runs a job's tasks one after another in this process, with no workers and no waiting."""

from collections.abc import Callable
from itertools import count

from kreduce.protocol.coordinator_pb2 import PollReply, PollRequest, Report, Task
from kreduce_operator.coordinator.dispatch import Dispatcher, Poll
from kreduce_operator.scheduler.scheduler import Scheduler

_LONGER_THAN_ANY_PAUSE = 10  # seconds


def run_in_process(
    scheduler: Scheduler, run_task: Callable[[Task], Report], after: Callable[[str], object] = str
) -> None:
    """Runs the job to its end. `after` gets the name of each stage that has finished."""
    dispatcher = Dispatcher(scheduler)
    reports: list[Report] = []
    clock = count(step=_LONGER_THAN_ANY_PAUSE)
    while not scheduler.finished:
        replies: list[PollReply] = []
        stage = scheduler.stage
        request = PollRequest(worker="w", processes=1, room=1, reports=reports)
        dispatcher.poll(Poll(request, replies.append), next(clock))
        while not replies:
            assert scheduler.must_save, "the scheduler has no task to give"
            scheduler.saved(scheduler.version)
            dispatcher.offer(next(clock))
        if scheduler.stage is not stage:
            after(stage.name)
        if (task := replies[0].task).HasField("id"):
            reports = [run_task(task)]
