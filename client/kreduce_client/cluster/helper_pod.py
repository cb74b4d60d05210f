"""The pod through which the command reaches a claim or a bucket. Pure functions."""

from kreduce_operator.controller import pods
from kreduce_operator.controller.config import Config
from kreduce_operator.k8s import names
from kreduce_operator.k8s.names import Manifest
from kreduce_operator.k8s.templates import merge, worker_container

HELPER_LABEL = f"{names.GROUP}/helper"
PROGRAM = ["python", "-m", "kreduce.transfer"]
_RESOURCES = {
    "requests": {"cpu": "10m", "memory": "64Mi"},  # small, to fit beside workers on a full node
    "limits": {"cpu": "1", "memory": "512Mi"},
}
_BORROWED = ("env", "envFrom", "volumeMounts", "securityContext")


def helper_pod(
    name: str, config: Config, template: Manifest, claim: Manifest | None, *, as_worker: bool
) -> Manifest:
    """The helper has a worker's identity, volumes and place, but none of its other containers.

    With `as_worker` it has the worker's image too, and so can import what the job does.
    """
    given = worker_container(template)
    own = {
        "name": names.CONTAINER,
        "command": [*PROGRAM, "wait", name],
        "workingDir": names.VOLUME_PATH,
        "imagePullPolicy": config.pull_policy,
        "env": [{"name": key, "value": "/tmp"} for key in ("HOME", "TMPDIR")],
        "volumeMounts": [{"name": "kreduce-tmp", "mountPath": "/tmp"}],
        "resources": _RESOURCES,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    volumes = [{"name": "kreduce-tmp", "emptyDir": {}}]
    pod = merge(
        pods.restricted_pod(config.image), {"spec": {"containers": [own], "volumes": volumes}}
    )
    if claim:
        pod = merge(pod, pods.claim_user(claim))

    borrowed = {"name": names.CONTAINER} | {key: given[key] for key in _BORROWED if key in given}
    if as_worker and given.get("image"):
        borrowed |= {"image": given["image"], "imagePullPolicy": given.get("imagePullPolicy")}
    spec = template.get("spec", {}) | {"containers": [borrowed], "initContainers": None}
    spec["schedulingGates"] = None  # whoever lets workers in does not know of this pod
    pod = merge(pod, {"metadata": _unqueued(template.get("metadata", {})), "spec": spec})
    metadata = {"name": name, "labels": {HELPER_LABEL: "true"}}
    return merge(
        pods.allowing_root(pod), {"metadata": metadata, "spec": {"restartPolicy": "Never"}}
    )


def _unqueued(metadata: Manifest) -> Manifest:
    """Kueue gates each pod that names a queue, and a helper must not wait behind the workers."""
    return metadata | {
        field: {k: v for k, v in metadata[field].items() if not k.startswith("kueue.x-k8s.io/")}
        for field in ("labels", "annotations")
        if metadata.get(field)
    }
