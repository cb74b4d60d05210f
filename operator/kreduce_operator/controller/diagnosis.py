"""Reads pods and refusals: why a worker ended, or why none starts. Pure functions."""

import re
from typing import NamedTuple

from kubernetes.utils.quantity import parse_quantity

from kreduce.model.reasons import MORE_MEMORY, Reason
from kreduce_operator.k8s.names import CONTAINER, Manifest
from kreduce_operator.k8s.templates import worker_container

# A job that waits for one of these only waits its turn, so startTimeoutSeconds does not run.
TURNS = frozenset({Reason.WAITING_FOR_QUOTA, Reason.WAITING_FOR_ROOM, Reason.OUTPUT_BUSY})

_PULL_FAILURES = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}
_STARTING = {"ContainerCreating", "PodInitializing", None}
_NO_KREDUCE = re.compile(r"No module named '?kreduce|executable file not found|exec format error")
_NO_ROOM = re.compile(r"Insufficient |Too many pods|exceed max volume count|ReadWriteOncePod")
# From 1.34 on, the scheduler's way of saying that the pod would not fit even on an empty node.
_NEVER_FITS = re.compile(r"preemption: 0/(\d+) nodes are available: \1 Preemption is not helpful")
_UNREACHABLE_EXIT, _PROTOCOL_EXIT = 3, 4


class Cause(NamedTuple):
    reason: Reason
    message: str
    place: str = ""


def _condition(pod: Manifest, kind: str) -> Manifest:
    conditions = pod.get("status", {}).get("conditions", [])
    return next((each for each in conditions if each["type"] == kind), {})


def _worker_state(pod: Manifest) -> Manifest:
    """The container's state, not the pod's phase: a sidecar keeps a pod Running for ever."""
    statuses = pod.get("status", {}).get("containerStatuses", [])
    return next((each["state"] for each in statuses if each["name"] == CONTAINER), {})


def is_running(pod: Manifest) -> bool:
    return "running" in _worker_state(pod)


def has_stopped(pod: Manifest) -> bool:
    phase = pod.get("status", {}).get("phase")
    return "terminated" in _worker_state(pod) or phase in ("Succeeded", "Failed")


def is_ignored_by_node(pod: Manifest) -> bool:
    """Whether the pod is scheduled, but its kubelet has said nothing of it."""
    return "nodeName" in pod["spec"] and "startTime" not in pod.get("status", {})


def ending(pod: Manifest) -> Cause | None:
    """Why this pod is a worker no more. WorkerLost means that no task of it is to blame."""
    name, status = pod["metadata"]["name"], pod.get("status", {})
    leaving = "deletionTimestamp" in pod["metadata"]
    if not leaving and not has_stopped(pod):
        return None
    if (disruption := _condition(pod, "DisruptionTarget")).get("status") == "True":
        return Cause(Reason.WORKER_LOST, f"pod {name} was evicted: {disruption.get('message', '')}")
    if leaving:
        return Cause(Reason.WORKER_LOST, f"pod {name} was deleted")
    if status.get("reason") == "Evicted":  # no disruption, so it overran a limit of its own
        why = f"{status.get('message', '').strip()} Raise resources.limits.ephemeral-storage"
        return Cause(Reason.DISK_FULL, f"pod {name} was evicted: {why}")
    if end := _worker_state(pod).get("terminated"):
        return _exit_cause(pod, end)
    for init in status.get("initContainerStatuses", []):
        if code := init["state"].get("terminated", {}).get("exitCode"):
            message = f"init container {init['name']} of pod {name} exited with status {code}"
            return Cause(Reason.WORKER_CRASHED, message)
    return Cause(Reason.WORKER_LOST, f"pod {name} ended: {status.get('message', 'no cause given')}")


def end_of_log(pod: Manifest) -> str:
    """The log's end, which the kubelet gives, line end and all, if no task left last words."""
    text: str = _worker_state(pod).get("terminated", {}).get("message", "")
    return text[-700:] if text.endswith("\n") else ""


def _exit_cause(pod: Manifest, end: Manifest) -> Cause:
    name, container = pod["metadata"]["name"], worker_container(pod)
    code, text = end["exitCode"], end.get("message", "")
    last_line = text.strip().rpartition("\n")[2]
    image = f"the image {container['image']}"
    if code == 0 or "Unknown" in end.get("reason", ""):
        return Cause(Reason.WORKER_LOST, f"pod {name} was stopped, or its node restarted")
    if code == _PROTOCOL_EXIT:
        return Cause(Reason.BAD_IMAGE, f"{image} cannot talk to this operator: {last_line}")
    if code == _UNREACHABLE_EXIT:
        message = f"pod {name} cannot reach the operator (is there a NetworkPolicy?): {last_line}"
        return Cause(Reason.OPERATOR_UNREACHABLE, message)
    if code != 137 and _NO_KREDUCE.search(last_line):
        message = f"{image} has no kreduce that runs; build it FROM kreduce's image: {last_line}"
        return Cause(Reason.BAD_IMAGE, message)

    place = "" if end_of_log(pod) else text
    limit = container.get("resources", {}).get("limits", {}).get("memory", "not set")
    memory = f"its limit is {limit}; {MORE_MEMORY}"
    if end.get("reason") == "OOMKilled":
        return Cause(Reason.OUT_OF_MEMORY, f"the worker ran out of memory: {memory}", place)
    if code == 137:
        return Cause(
            Reason.TASK_CRASHED, f"the worker was killed, perhaps for memory: {memory}", place
        )
    said = "" if place or not last_line else f": {last_line}"
    return Cause(Reason.TASK_CRASHED, f"the worker exited with status {code}{said}", place)


def lacks_room(pod: Manifest) -> bool:
    return bool(_NO_ROOM.search(_condition(pod, "PodScheduled").get("message", "")))


def obstacle(pod: Manifest, fits: bool | None = None) -> Cause | None:
    """What keeps the pod from starting. `fits` is whether it would on an empty node, if known."""
    status = pod.get("status", {})
    if gates := ", ".join(gate["name"] for gate in pod["spec"].get("schedulingGates", [])):
        return Cause(Reason.WAITING_FOR_ROOM, f"waiting for its turn: the gate {gates} holds it")
    if (scheduled := _condition(pod, "PodScheduled")).get("status") == "False":
        full = scheduled.get("message", "")
        text = full.partition(" preemption:")[0].partition(" no new claims")[0]
        if scheduled.get("reason") == "SchedulingGated":
            return None  # the gate has just opened
        if _NO_ROOM.search(text) and (not _NEVER_FITS.search(full) if fits is None else fits):
            return Cause(Reason.WAITING_FOR_ROOM, f"waiting for room: {text}")
        return Cause(Reason.UNSCHEDULABLE, f"no node can take a worker: {text}")
    for each in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        waiting = each["state"].get("waiting", {})
        reason, text = waiting.get("reason"), waiting.get("message", "")
        if reason in _PULL_FAILURES:
            return Cause(Reason.IMAGE_PULL_FAILED, f"cannot pull the image {each['image']}: {text}")
        if reason not in _STARTING:
            return Cause(Reason.POD_NOT_STARTED, f"container {each['name']} cannot start: {text}")
    return None


def refusal(what: str, message: str) -> Cause:
    """Why the API server would not make a pod or a claim."""
    text = re.sub(r'^\w+ "[^"]*" is (forbidden|invalid): ', "", message)
    if "exceeded quota" in text and not _exceeds_whole_quota(text):
        return Cause(Reason.WAITING_FOR_QUOTA, f"waiting for quota: {text}")
    return Cause(Reason.POD_REFUSED, f"the {what} was refused: {text}")


def _exceeds_whole_quota(text: str) -> bool:
    """Whether the request can never fit. A quota of zero only pauses a namespace."""
    requested, limited = (
        {
            name: parse_quantity(amount)  # type: ignore[no-untyped-call]
            for name, amount in re.findall(r"([^\s,]+)=([^\s,]+)", part)
        }
        for part in (text.partition("used:")[0], text.partition("limited:")[2])
    )
    return any(0 < limited.get(name, 0) < amount for name, amount in requested.items())
