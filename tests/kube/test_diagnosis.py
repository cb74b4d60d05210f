import pytest

from kreduce_operator.controller import diagnosis
from tests.kube.samples import pod

DISRUPTED = [{"type": "DisruptionTarget", "status": "True", "message": "preempted"}]


def exited(code, reason="Error", message="", **status):
    state = {"terminated": {"exitCode": code, "reason": reason, "message": message}}
    return {"phase": "Running", "containerStatuses": [{"name": "worker", "state": state}], **status}


@pytest.mark.parametrize(
    ("status", "reason", "said", "place"),
    [
        (exited(137, "OOMKilled", "books/a.txt"), "OutOfMemory", "1Gi", "books/a.txt"),
        (exited(137, "OOMKilled", "what it printed\n"), "OutOfMemory", "1Gi", ""),
        (exited(137, conditions=DISRUPTED), "WorkerLost", "preempted", ""),
        (exited(255, "Unknown"), "WorkerLost", "node restarted", ""),
        (exited(137, "ContainerStatusUnknown"), "WorkerLost", "node restarted", ""),
        (exited(0, "OOMKilled"), "WorkerLost", "stopped", ""),
        (exited(1, message="a\nNo module named 'kreduce'\n"), "BadImage", "no kreduce", ""),
        (exited(4, message="protocol 2\n"), "BadImage", "protocol 2", ""),
        (exited(3, message="no route\n"), "OperatorUnreachable", "no route", ""),
        ({"phase": "Failed", "reason": "Evicted", "message": "10Gi"}, "DiskFull", "10Gi", ""),
        ({"phase": "Failed", "reason": "OutOfcpu", "message": "full"}, "WorkerLost", "full", ""),
    ],
)
def test_a_disruption_is_told_from_a_death_that_a_task_may_have_caused(status, reason, said, place):
    cause = diagnosis.ending(pod() | {"status": status})
    assert (cause.reason, cause.place) == (reason, place)
    assert said in cause.message


@pytest.mark.parametrize(
    ("text", "preemption", "reason"),
    [
        ("2 Insufficient cpu", "2 No preemption victims found for incoming pod", "WaitingForRoom"),
        ("2 Insufficient cpu", "2 Preemption is not helpful for scheduling", "Unschedulable"),
        (
            "1 Too many pods, 1 node(s) had untolerated taint",
            "1 No preemption victims found, 1 Preemption is not helpful for scheduling",
            "WaitingForRoom",
        ),
        ("2 node(s) had untolerated taint", "2 Preemption is not helpful", "Unschedulable"),
    ],
)
def test_waiting_for_room_is_told_from_never_fitting(text, preemption, reason):
    message = f"0/2 nodes are available: {text}. preemption: 0/2 nodes are available: {preemption}."
    conditions = [{"type": "PodScheduled", "status": "False", "message": message}]
    cause = diagnosis.obstacle(pod() | {"status": {"conditions": conditions}})
    assert cause.reason == reason
    assert cause.message.endswith(f"{text}.")


@pytest.mark.parametrize(
    ("requested", "limited", "reason"),
    [
        ("pods=1", "pods=2", "WaitingForQuota"),
        ("pods=1", "pods=0", "WaitingForQuota"),
        ("limits.memory=1Gi,pods=1", "limits.memory=1500Mi,pods=2", "WaitingForQuota"),
        ("limits.memory=1Gi,pods=1", "limits.memory=900Mi,pods=2", "PodRefused"),
    ],
)
def test_waiting_for_quota_is_told_from_being_larger_than_all_of_it(requested, limited, reason):
    amounts = f"requested: {requested}, used: {limited}, limited: {limited}"
    cause = diagnosis.refusal("pod", f'pods "x" is forbidden: exceeded quota: q, {amounts}')
    assert cause.reason == reason
