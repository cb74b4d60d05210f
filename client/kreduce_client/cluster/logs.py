"""What a job's code printed: as it was stored when each attempt ended, and as it is printed."""

import queue
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress

from kreduce.model.stages import StageGraph, split_run_name
from kreduce.transfer.messages import GetLogs, Log
from kreduce.worker.transcript import lines_after
from kreduce_client.cluster.helper import JobStorage, NoClaimError
from kreduce_client.cluster.jobs import has_ended, look_again, read_progress
from kreduce_client.cluster.session import ClusterError, Session
from kreduce_operator.controller import checkpoint_text, diagnosis
from kreduce_operator.coordinator.progress import StageStatus
from kreduce_operator.k8s.api import ignoring
from kreduce_operator.k8s.names import CONTAINER, JOB_LABEL, Manifest

LOOK_SECONDS = 1
_HEADING = re.compile(rb"==> ([-@.\w\x80-\xff]+/\d+), attempt ([-\d]+) <==\n")


def stored_logs(api: Session, job: Manifest, task: str) -> Iterator[Log]:
    """The logs of attempts that have ended. `task` is a stage, STAGE/INDEX, or "" for all."""
    storage, uid, order = JobStorage(api, job), job["metadata"]["uid"], _graph_of(job).run_order()
    asked = "" if _old_rounds(job, task) else task
    with suppress(NoClaimError), storage.open() as channel:
        channel.send(GetLogs(storage.scratch, uid, asked, order))
        yield from filter(_chosen(job, task), channel.each(Log))


def _graph_of(job: Manifest) -> StageGraph:
    """The job's stages. Without a checkpoint that can be read, logs only lose their order."""
    with suppress(KeyError, ValueError):
        return checkpoint_text.decode(job["status"]["checkpoint"]).graph
    return StageGraph()


def _old_rounds(job: Manifest, task: str) -> StageStatus | None:
    """The status has one stage, rounds-STEP, for all of a loop's old rounds."""
    stages = read_progress(job).stages
    return next((s for s in stages if s.rounds and s.name == task.partition("/")[0]), None)


def _chosen(job: Manifest, task: str) -> Callable[[Log], bool]:
    (wanted, _, index), old = task.partition("/"), _old_rounds(job, task)
    of_old = {node.name for node in _graph_of(job).nodes if old and node.step == old.step}

    def is_chosen(log: Log) -> bool:
        run, _, number = log.task.partition("/")
        stage, round = split_run_name(run)
        is_in_stage = stage in of_old and 0 < round <= old.rounds if old else wanted in ("", run)
        return is_in_stage and int(index or number) == int(number)

    return is_chosen


def follow_logs(api: Session, job: Manifest, task: str) -> Iterator[Log]:
    """A line at a time from the job's pods until it ends, and then what only storage has."""
    shown = Counter[tuple[str, str]]()  # bytes, by task and attempt
    pods = _PodLogs(api, job["metadata"]["uid"])
    while not has_ended(job):
        try:
            pods.look_for_new()
            job = look_again(api, job)
        except ClusterError as error:
            if not error.is_passing:
                raise
        for log in filter(_chosen(job, task), pods.lines(LOOK_SECONDS)):
            shown[log.task, log.attempt] += len(log.text)
            yield log
    for log in stored_logs(api, job, task):
        if rest := lines_after(log.text, shown[log.task, log.attempt]):
            yield Log(log.task, log.attempt, rest)


class _PodLogs:
    def __init__(self, api: Session, uid: str) -> None:
        self._api = api
        self._selector = f"{JOB_LABEL}={uid}"
        self._inbox: queue.Queue[tuple[str, bytes]] = queue.Queue()
        self._printing: dict[str, tuple[str, str] | None] = {}  # each pod's task and attempt

    def look_for_new(self) -> None:
        api = self._api
        for pod in api.call("GET", api.path("pods"), labelSelector=self._selector)["items"]:
            name = pod["metadata"]["name"]
            if name not in self._printing and diagnosis.is_running(pod):
                self._follow(name)

    def _follow(self, pod: str) -> None:
        path = f"{self._api.path('pods', pod)}/log"
        query = {"container": CONTAINER, "follow": "true"}
        with ignoring(400, 404):  # the pod has gone
            self._api.stream_lines(path, query, lambda line: self._inbox.put((pod, line)))
        self._printing[pod] = None

    def lines(self, seconds: float) -> Iterator[Log]:
        deadline = time.monotonic() + seconds
        with suppress(queue.Empty):
            while (left := deadline - time.monotonic()) > 0:
                pod, line = self._inbox.get(timeout=left)
                if heading := _HEADING.fullmatch(line):
                    self._printing[pod] = heading[1].decode(), heading[2].decode()
                elif attempt := self._printing[pod]:
                    yield Log(*attempt, line)
