"""What a job's code printed: as it was stored when each attempt ended, and as it is printed."""

import queue
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress

from kreduce.stages import slug, split_run_name
from kreduce.transfer.channel import checked
from kreduce.transfer.messages import GetLogs, Log
from kreduce.worker.transcript import lines_after
from kreduce_client.cluster.api import Api, ApiError
from kreduce_client.cluster.helper import JobStorage, NoClaimError
from kreduce_client.cluster.jobs import has_ended, look_again, read_progress
from kreduce_operator.kube import diagnosis
from kreduce_operator.kube.names import CONTAINER, JOB_LABEL, Manifest

LOOK_SECONDS = 1
_HEADING = re.compile(rb"==> ([-@.\w\x80-\xff]+/\d+), attempt ([-\d]+) <==\n")


def stored_logs(api: Api, job: Manifest, task: str) -> Iterator[Log]:
    """`task` is a stage, STAGE/INDEX, or "" for all."""
    storage, steps = JobStorage(api, job), [slug(step.name) for step in read_progress(job).steps]
    asked = "" if task.startswith("rounds-") else task
    with suppress(NoClaimError), storage.open() as channel:
        channel.send(GetLogs(storage.scratch, job["metadata"]["uid"], asked, steps))
        logs = (checked(message, Log) for message in channel.until_done())
        yield from filter(_chosen(job, task), logs)


def _chosen(job: Manifest, task: str) -> Callable[[Log], bool]:
    """The status has one stage, rounds-STEP, for all of a loop's old rounds."""
    wanted, _, index = task.partition("/")
    old = next((s for s in read_progress(job).stages if s.rounds and s.name == wanted), None)

    def is_chosen(log: Log) -> bool:
        stage, _, number = log.task.partition("/")
        if index and int(index) != int(number):
            return False
        if not old:
            return wanted in ("", stage)
        name, round = split_run_name(stage)
        step = name.removeprefix("lookup-").partition("-")[2].partition("@")[0]
        return 0 < round <= old.rounds and old.name == f"rounds-{step}"

    return is_chosen


def follow_logs(api: Api, job: Manifest, task: str) -> Iterator[Log]:
    """A line at a time from the job's pods until it ends, and then what only storage has."""
    shown = Counter[tuple[str, str]]()  # bytes, by task and attempt
    pods = _PodLogs(api, job["metadata"]["uid"])
    while not has_ended(job):
        try:
            pods.look_for_new()
            job = look_again(api, job)
        except ApiError as error:
            if not error.is_passing:
                raise
        for log in filter(_chosen(job, task), pods.lines(LOOK_SECONDS)):
            shown[log.task, log.attempt] += len(log.text)
            yield log
    for log in stored_logs(api, job, task):
        if rest := lines_after(log.text, shown[log.task, log.attempt]):
            yield Log(log.task, log.attempt, rest)


class _PodLogs:
    def __init__(self, api: Api, uid: str) -> None:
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
        try:
            query = {"container": CONTAINER, "follow": "true"}
            self._api.stream_lines(path, query, lambda line: self._inbox.put((pod, line)))
        except ApiError as error:
            if error.code not in (400, 404):  # the pod has gone
                raise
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
