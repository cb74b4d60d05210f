import pytest

from kreduce_operator.controller import diagnosis, nodes
from tests.kube.samples import pod

GPU = {"key": "gpu", "effect": "NoSchedule"}
ON_GPU = {"template": {"spec": {"tolerations": [{"key": "gpu", "operator": "Exists"}]}}}


def node(memory, taints=(), **labels):
    status = {"allocatable": {"cpu": "3900m", "memory": memory}}
    return {"metadata": {"labels": labels}, "spec": {"taints": list(taints)}, "status": status}


@pytest.mark.parametrize(
    ("fields", "others", "fits"),
    [
        ({}, [], False),
        ({}, [node("8Gi")], True),
        ({}, [node("8G")], False),
        ({}, [node("9Gi", [GPU])], False),
        (ON_GPU, [node("9Gi", [GPU])], True),
        ({}, [node("9Gi", [GPU | {"key": "node.kubernetes.io/unschedulable"}])], True),
        ({"template": {"spec": {"nodeSelector": {"pool": "b"}}}}, [node("9Gi", pool="a")], False),
    ],
)
def test_a_worker_fits_if_a_node_that_admits_it_is_large_enough(fields, others, fits):
    large = pod({"resources": {"requests": {"memory": "8Gi"}}} | fields)
    assert nodes.fits_some(large, [node("4Gi"), *others]) is fits


@pytest.mark.parametrize(("fits", "reason"), [(True, "WaitingForRoom"), (False, "Unschedulable")])
def test_the_figures_decide_where_the_scheduler_of_1_30_has_the_same_words(fits, reason):
    message = "0/2 nodes are available: 2 Insufficient memory. preemption: 0/2 nodes are"
    message += " available: 2 No preemption victims found for incoming pod."
    conditions = [{"type": "PodScheduled", "status": "False", "message": message}]
    assert diagnosis.obstacle(pod() | {"status": {"conditions": conditions}}, fits).reason == reason
