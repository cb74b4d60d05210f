"""From a job to its worker pods, their settings and its claim. Pure functions."""

import hashlib
import re
from collections.abc import Collection

import msgspec

from kreduce.model.quantity import show_size
from kreduce.model.settings import JobSettings
from kreduce.model.shapes import JOB_SHAPE, SHAPE_VARIABLE, Shape, resources_over
from kreduce.model.spec import DEFAULT_CLAIM, Spec, StepSpec, Storage
from kreduce.output.receipt import RECEIPT
from kreduce_operator.controller.config import Config
from kreduce_operator.controller.places import Places
from kreduce_operator.controller.pod_shapes import pod_shape, shape_annotation, template_resources
from kreduce_operator.k8s import names
from kreduce_operator.k8s.names import Manifest
from kreduce_operator.k8s.templates import merge, worker_container

MAX_SPEC_BYTES = 700 << 10  # etcd takes 1.5 MB, and the status needs the rest
USER = 65532
HOSTNAME = "kubernetes.io/hostname"
TOKEN_FOLDER = "/var/run/kreduce/identity"


def label_value(name: str) -> str:
    """Names may have 253 characters, and label values only 63."""
    if len(name) <= 63:
        return name
    return f"{name[:54]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def is_shared(claim: Manifest) -> bool:
    return "ReadWriteMany" in claim["spec"]["accessModes"]


def new_claim(storage: Storage, config: Config) -> Manifest:
    """The claim to make. It has no owner, since the output has to outlive the job."""
    wanted = {
        "accessModes": [config.access_mode],
        "resources": {"requests": {"storage": str(storage.size)}},
    }
    return {
        "metadata": {
            "name": storage.claim,
            "labels": {"app.kubernetes.io/created-by": "kreduce"},
        },
        "spec": wanted | ({"storageClassName": config.class_name} if config.class_name else {}),
    }


def claim_user(claim: Manifest) -> Manifest:
    """The part of a pod that mounts a claim, and joins its other users if it serves one node."""
    name = claim["metadata"]["name"]
    label = {names.CLAIM_LABEL: label_value(name)}
    mount = {"name": "kreduce-data", "mountPath": names.VOLUME_PATH}
    spec: Manifest = {
        "volumes": [{"name": "kreduce-data", "persistentVolumeClaim": {"claimName": name}}],
        "containers": [{"name": names.CONTAINER, "volumeMounts": [mount]}],
    }
    if not is_shared(claim):
        # The scheduler lets the first such pod go anywhere, since it matches its own term.
        term = {"labelSelector": {"matchLabels": label}, "topologyKey": HOSTNAME}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
        spec["affinity"] = {"podAffinity": required}
    return {"metadata": {"labels": label}, "spec": spec}


def restricted_pod(image: str) -> Manifest:
    """A pod that Pod Security `restricted` admits, and that has no API token."""
    locked = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "spec": {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 5,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": USER,
                "runAsGroup": USER,
                "fsGroup": USER,  # a fresh volume belongs to root
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [{"name": names.CONTAINER, "image": image, "securityContext": locked}],
        },
    }


def allowing_root(pod: Manifest) -> Manifest:
    """The pod without `runAsNonRoot`, if a template has asked for root."""
    contexts = [each.get("securityContext", {}) for each in (pod["spec"], worker_container(pod))]
    if any(context.get("runAsUser") == 0 for context in contexts):
        return merge(pod, {"spec": {"securityContext": {"runAsNonRoot": False}}})
    return pod


def config_for(namespace: Manifest, config: Config) -> Config:
    """OpenShift admits only user and group ids from ranges that it notes on each namespace."""
    notes = namespace["metadata"].get("annotations", {})
    user, group = (
        re.match(r"\d+", notes.get(f"openshift.io/sa.scc.{kind}", ""))
        for kind in ("uid-range", "supplemental-groups")
    )
    if not user:
        return config
    ids = {"runAsUser": int(user[0])}
    ids |= dict.fromkeys(("runAsGroup", "fsGroup"), int((group or user)[0]))
    template = {"spec": {"securityContext": ids}}
    return msgspec.structs.replace(config, template=merge(template, config.template))


def _worker(config: Config, name: str, certificate: str) -> Manifest:
    token = {"audience": config.host, "expirationSeconds": 3600, "path": "token"}
    variables = {
        "KREDUCE_CERTIFICATE": certificate,
        "KREDUCE_LAST_WORDS": "/dev/termination-log",
        "TMPDIR": "/tmp",
        "HOME": "/tmp",
    }
    container = {
        "name": names.CONTAINER,
        "command": ["python", "-m", "kreduce.worker"],
        "args": [config.address, "--name", name, "--token-file", f"{TOKEN_FOLDER}/token"],
        "env": [{"name": key, "value": value} for key, value in variables.items()],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            {"name": "kreduce-identity", "mountPath": TOKEN_FOLDER, "readOnly": True},
            {"name": "kreduce-tmp", "mountPath": "/tmp"},
        ],
    }
    volumes = [
        {"name": "kreduce-identity", "projected": {"sources": [{"serviceAccountToken": token}]}},
        {"name": "kreduce-tmp", "emptyDir": {}},
    ]
    return {
        "metadata": {"annotations": {"kubectl.kubernetes.io/default-container": names.CONTAINER}},
        "spec": {"containers": [container], "volumes": volumes},
    }


def _files(config_map: str, optional: bool) -> Manifest:
    volume = {"name": config_map, "optional": optional, "defaultMode": 0o555}
    mount = {"name": "kreduce-files", "mountPath": names.FILES_PATH, "readOnly": True}
    return {
        "spec": {
            "volumes": [{"name": "kreduce-files", "configMap": volume}],
            "containers": [{"name": names.CONTAINER, "volumeMounts": [mount]}],
        }
    }


def _placement(uid: str, avoid: Collection[str]) -> Manifest:
    """Where a pod would rather run. Spreading gives way to `avoid`: a dead node looks empty."""
    if avoid:
        fields = [{"key": "metadata.name", "operator": "NotIn", "values": [n]} for n in avoid]
        term = {"weight": 100, "preference": {"matchFields": fields}}
        preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [term]}
        return {"spec": {"affinity": {"nodeAffinity": preferred}}}
    spread = {
        "maxSkew": 1,
        "topologyKey": HOSTNAME,
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": {names.JOB_LABEL: uid}},
    }
    return {"spec": {"topologySpreadConstraints": [spread]}}


def user_template(spec: Spec, config: Config) -> Manifest:
    """The chart's template, then the job's image and resources, then the job's template."""
    chosen = {"name": names.CONTAINER, "image": spec.image, "resources": spec.resources}
    container = {key: value for key, value in chosen.items() if value}
    template = merge(config.template, {"spec": {"containers": [container]}})
    return merge(template, spec.template or {})


def job_settings(uid: str, namespace_uid: str, spec: Spec, config: Config) -> JobSettings:
    template = user_template(spec, config)
    settings = JobSettings(
        uid=uid,
        spec=spec,
        root=names.VOLUME_PATH,
        scratch_root=f"{Places(spec, template).scratch}/{namespace_uid}",
        files=names.FILES_PATH if spec.files_from else None,
        keeps_logs=True,
    )
    settings.receipt = f"{settings.logs}/{RECEIPT}"  # like the logs, it lasts as long as the job
    return settings


def worker_pod(
    job: Manifest,
    spec: Spec,
    config: Config,
    *,
    suffix: str,
    certificate: str,
    claim: Manifest | None,
    image: str | None = None,
    planned: bool = False,
    avoid: Collection[str] = (),
    shape: Shape = JOB_SHAPE,
    step: StepSpec | None = None,
) -> Manifest:
    """`step` holds the settings of the shape's step."""
    step = step or StepSpec()
    owner = {key: job["metadata"][key] for key in ("name", "uid")}
    name = f"{owner['name'][:54].rstrip('-.')}-{suffix}"
    template = user_template(spec, config)

    pod = merge(restricted_pod(config.image), _worker(config, name, certificate))
    if not any(worker_container(each).get("image") for each in (template, step.template or {})):
        worker_container(pod)["imagePullPolicy"] = config.pull_policy
    if claim:
        pod = merge(pod, claim_user(claim))
    if not claim or is_shared(claim):
        pod = merge(pod, _placement(owner["uid"], avoid))
    if spec.files_from:
        # The plan copies the files, so from then on the ConfigMap may go.
        pod = merge(pod, _files(spec.files_from, optional=planned))
    of_job = resources_over(config.resources, template_resources(template))
    resources, worker = pod_shape(shape, step, spec, of_job)
    # Kubernetes would replace $(NAME) in a value.
    told = {
        "name": SHAPE_VARIABLE,
        "value": msgspec.json.encode(worker).decode().replace("$", "$$"),
    }
    pod = merge(merge(pod, template), step.template or {})
    pod = merge(pod, {"spec": {"containers": [{"name": names.CONTAINER, "env": [told]}]}})

    container = worker_container(pod)
    container["image"] = image or container["image"]
    container["resources"] = resources

    places = Places(spec, template)
    held = {names.OUTPUT_ANNOTATION: places.output, names.CACHE_ANNOTATION: places.cache}
    # No template may change these: the operator finds, trusts and replaces pods by them.
    metadata = {
        "name": name,
        "namespace": job["metadata"]["namespace"],
        "labels": {names.JOB_LABEL: owner["uid"], names.JOB_NAME_LABEL: label_value(owner["name"])},
        "annotations": {name: place for name, place in held.items() if place}
        | shape_annotation(shape),
        "ownerReferences": [
            {"apiVersion": names.API_VERSION, "kind": names.KIND, **owner, "controller": True}
        ],
    }
    return merge(allowing_root(pod), {"metadata": metadata, "spec": {"restartPolicy": "Never"}})


def claim_of(job: Manifest, places: Places) -> str | None:
    """The claim that a job's pods mount. It is decided once, when the job begins."""
    status = job.get("status", {})
    if "claim" in status:
        return str(status["claim"]) or None
    # The first release filled the default name into every job, so there it names no claim.
    filled_in = "epoch" in status and places.claim == DEFAULT_CLAIM and not places.need_claim
    return None if filled_in else places.claim


def read_spec(job: Manifest, config: Config) -> tuple[Spec, Places]:
    """Raises ValueError for a job that could never run."""
    if (size := len(msgspec.json.encode(job["spec"]))) > MAX_SPEC_BYTES:
        raise ValueError(
            f"the spec has {show_size(size)}, and may have {show_size(MAX_SPEC_BYTES)}:"
            " name folders or globs in place of files, and put data on the claim"
        )
    spec = msgspec.convert(job["spec"], Spec)
    try:  # the CRD takes anything as a template, so this tries all that is made from one
        worker_pod(job, spec, config, suffix="", certificate="", claim=None)
        for step in spec.steps.values():
            worker_pod(job, spec, config, suffix="", certificate="", claim=None, step=step)
        job_settings("", "", spec, config)
    except (ArithmeticError, AttributeError, KeyError, TypeError) as error:
        message = f"template is not a pod template, or resources are not amounts: {error!r}"
        raise ValueError(message) from error
    return spec, Places(spec, user_template(spec, config))
