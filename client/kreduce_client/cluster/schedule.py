"""The objects of a scheduled job: a CronJob whose pod submits it, and what that pod needs."""

import msgspec

from kreduce_client.cluster.submission import Submission
from kreduce_operator.controller import pods
from kreduce_operator.controller.config import Config
from kreduce_operator.k8s import names
from kreduce_operator.k8s.names import Manifest
from kreduce_operator.k8s.templates import merge

JOB_FILE = "/var/run/kreduce/schedule/job.json"
RUN_NAME, RUN_UID = "KREDUCE_RUN_NAME", "KREDUCE_RUN_UID"  # of the batch Job that the pod is of
JOB_FAILED = 3  # the pod's exit status. After any other, a new pod goes on following the job
# In the job's file, if it has placeholders. The server refuses the job of an older image's pod,
# which would leave this field in, and them unfilled.
ZONE_FIELD = "timeZone"
KEPT_RUNS = 3  # of those that succeeded, and as many that failed
_RBAC = "rbac.authorization.k8s.io"
_BORROWED = ("imagePullSecrets", "nodeSelector", "tolerations", "securityContext")
# A mesh's sidecar never exits, so the run would never end. It talks to the API server alone.
_OUTSIDE_ANY_MESH = {
    "labels": {"sidecar.istio.io/inject": "false", "kuma.io/sidecar-injection": "disabled"},
    "annotations": {
        "sidecar.istio.io/inject": "false",
        "linkerd.io/inject": "disabled",
        "consul.hashicorp.com/connect-inject": "false",
    },
}


def scheduled_objects(
    submission: Submission, schedule: str, zone: str, config: Config
) -> list[Manifest]:
    """The objects to make. The first is the CronJob, which has the job's name."""
    job, files = submission.job, submission.files
    given = job["metadata"]
    place = {key: given[key] for key in ("namespace",) if key in given}
    own = {"name": f"{given['name']}-schedule"} | place

    def made(version: str, kind: str, **fields: object) -> Manifest:
        return {"apiVersion": version, "kind": kind, "metadata": own, **fields}

    rules = [{"apiGroups": [names.GROUP], "resources": [names.JOBS], "verbs": ["get", "create"]}]
    if submission.undated:
        job = job | {"spec": job["spec"] | submission.undated, ZONE_FIELD: zone}
        # Only the batch Job says for when it was scheduled.
        rules.append({"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["get"]})
    gives_up = {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [JOB_FAILED]}}
    goes_on = {
        "action": "Ignore",
        "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}],
    }
    run = {
        "podFailurePolicy": {"rules": [goes_on, gives_up]},
        "template": _pod(own["name"], config),
    }
    timing = {
        "schedule": schedule,
        "timeZone": zone,
        "concurrencyPolicy": "Forbid",
        "successfulJobsHistoryLimit": KEPT_RUNS,
        "failedJobsHistoryLimit": KEPT_RUNS,
        "jobTemplate": {"spec": run},
    }
    return [
        made("batch/v1", "CronJob", metadata=given, spec=timing),
        made("v1", "ServiceAccount"),
        made(f"{_RBAC}/v1", "Role", rules=rules),
        made(
            f"{_RBAC}/v1",
            "RoleBinding",
            roleRef={"apiGroup": _RBAC, "kind": "Role", "name": own["name"]},
            subjects=[{"kind": "ServiceAccount", "name": own["name"]}],
        ),
        # Not in the pod's command, where Kubernetes would replace $(NAME) in the job's code.
        made("v1", "ConfigMap", data={"job.json": msgspec.json.encode(job).decode()}),
        *filter(None, [files]),
    ]


def _pod(name: str, config: Config) -> Manifest:
    def label(key: str) -> Manifest:
        return {"fieldRef": {"fieldPath": f"metadata.labels['batch.kubernetes.io/{key}']"}}

    container = {
        "name": names.CONTAINER,
        "command": ["python", "-m", "kreduce_cli.scheduled_run"],
        "imagePullPolicy": config.pull_policy,
        "env": [
            {"name": RUN_NAME, "valueFrom": label("job-name")},
            {"name": RUN_UID, "valueFrom": label("controller-uid")},
        ],
        "volumeMounts": [{"name": "job", "mountPath": JOB_FILE.rpartition("/")[0]}],
        "resources": {
            "requests": {"cpu": "10m", "memory": "128Mi"},
            "limits": {"cpu": "1", "memory": "256Mi"},
        },
    }
    spec = {
        "serviceAccountName": name,
        "automountServiceAccountToken": True,
        "containers": [container],
        "volumes": [{"name": "job", "configMap": {"name": name}}],
    }
    charts = config.template.get("spec", {})
    spec |= {key: charts[key] for key in _BORROWED if key in charts}
    pod = merge(pods.restricted_pod(config.image), {"spec": spec})
    return {"metadata": _OUTSIDE_ANY_MESH, "spec": pod["spec"]}
