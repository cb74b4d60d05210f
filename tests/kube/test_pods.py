import msgspec
import pytest

from kreduce.model.shapes import GPU, SHAPE_VARIABLE, Shape, WorkerShape, step_settings
from kreduce.model.spec import StepSpec
from kreduce_operator.k8s.templates import worker_container
from tests.kube.samples import CONFIG, DEFAULTS, claim, pod, spec, template


@pytest.mark.parametrize(
    ("mode", "together", "spread"),
    [("ReadWriteOnce", True, False), ("ReadWriteMany", False, True), (None, False, True)],
)
def test_storage_decides_placement(mode, together, spread):
    made = pod(claim=mode and claim(mode))["spec"]
    assert ("podAffinity" in made.get("affinity", {})) == together
    assert ("topologySpreadConstraints" in made) == spread


def test_a_suspect_node_is_avoided_and_spreading_does_not_pull_pods_back_to_it():
    made = pod(claim=None, avoid=["node2"])["spec"]
    (term,) = made["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
    assert term["preference"]["matchFields"][0]["values"] == ["node2"]
    assert "topologySpreadConstraints" not in made


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (None, DEFAULTS),
        (
            {"limits": {"memory": "128Mi"}},
            {"requests": {"cpu": "100m"}, "limits": {"cpu": "1", "memory": "128Mi"}},
        ),
        (
            {"requests": {"cpu": 4}},
            {"requests": {"cpu": 4, "memory": "256Mi"}, "limits": {"memory": "1Gi"}},
        ),
    ],
)
def test_a_resource_that_the_job_names_gets_no_default(given, expected):
    assert worker_container(pod({"resources": given}))["resources"] == expected
    assert worker_container(pod({"template": template(resources=given)}))["resources"] == expected


@pytest.mark.parametrize(
    ("fields", "processes"),
    [
        ({}, None),
        ({"resources": {"requests": {"cpu": "2500m"}}}, 2),
        ({"resources": {"requests": {"cpu": 0.2}}}, 1),
        ({"resources": {"requests": {"cpu": 4}}, "processes": 9}, 9),
    ],
)
def test_without_a_cpu_limit_the_request_gives_the_processes(fields, processes):
    assert told(pod(fields)).processes == processes


def told(made):
    (text,) = (e["value"] for e in worker_container(made)["env"] if e["name"] == SHAPE_VARIABLE)
    return msgspec.json.decode(text, type=WorkerShape)


def test_a_steps_resources_lie_over_the_jobs_and_each_gpu_gets_a_process():
    asks = StepSpec(
        resources={"requests": {"cpu": "8", GPU: "1"}, "limits": {"cpu": "8", GPU: "1"}}
    )
    given = {"resources": {"limits": {GPU: 2}}, "template": {"spec": {"nodeSelector": {"a": "b"}}}}
    fields = {"processes": 5, "resources": {"limits": {"memory": "2Gi"}}, "steps": {"e": given}}
    made = pod(fields, shape=Shape("e"), step=step_settings("e", asks, spec(**fields)))
    limits = {"cpu": "8", "memory": "2Gi", GPU: 2}
    assert worker_container(made)["resources"] == {"requests": {"cpu": "8"}, "limits": limits}
    assert made["spec"]["nodeSelector"] == {"a": "b"}
    assert told(made) == WorkerShape("e", can_grow=True, processes=2, gpus=2)


@pytest.mark.parametrize(
    ("most", "doublings", "gibibytes", "can_grow"),
    [(None, 1, 2, True), (None, 2, 4, False), ("3Gi", 2, 3, False), ("1Ti", 2, 4, True)],
)
def test_memory_doubles_up_to_the_most(most, doublings, gibibytes, can_grow):
    made = pod({"maxMemory": most, "processes": 3}, shape=Shape("", doublings))
    resources = worker_container(made)["resources"]
    assert {side["memory"] for side in resources.values()} == {f"{gibibytes << 10}Mi"}
    assert told(made) == WorkerShape("", doublings, can_grow, processes=1)


def test_templates_add_to_the_pod_and_drop_nothing():
    own_term = {"topologyKey": "zone", "labelSelector": {}}
    chart = {"spec": {"tolerations": [{"key": "chart"}], "priorityClassName": "low"}}
    given = template(env=[{"name": "HOME", "valueFrom": {"fieldRef": {}}}, {"name": "A"}])
    given["spec"] |= {
        "tolerations": [{"key": "job"}],
        "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [own_term]}},
    }
    made = pod({"template": given}, config=msgspec.structs.replace(CONFIG, template=chart))
    assert made["spec"]["tolerations"] == [{"key": "chart"}, {"key": "job"}]
    assert made["spec"]["priorityClassName"] == "low"
    terms = made["spec"]["affinity"]["podAffinity"][
        "requiredDuringSchedulingIgnoredDuringExecution"
    ]
    assert [term["topologyKey"] for term in terms] == ["kubernetes.io/hostname", "zone"]
    variables = {each["name"]: each for each in worker_container(made)["env"]}
    assert variables["HOME"] == {"name": "HOME", "valueFrom": {"fieldRef": {}}}
    assert {"A", "KREDUCE_CERTIFICATE"} <= variables.keys()


def test_a_template_cannot_move_a_pod_to_another_job_or_namespace():
    metadata = {"name": "x", "namespace": "other", "labels": {"kreduce.dev/job-uid": "other"}}
    made = pod({"template": {"metadata": metadata, "spec": {"restartPolicy": "Always"}}})
    assert (made["metadata"]["name"], made["metadata"]["namespace"]) == ("count-abcdef", "team")
    assert made["metadata"]["labels"]["kreduce.dev/job-uid"] == "uid-1"
    assert made["spec"]["restartPolicy"] == "Never"


def test_a_template_may_ask_for_root_or_remove_the_user():
    root = pod({"template": template(securityContext={"runAsUser": 0})})
    assert root["spec"]["securityContext"]["runAsNonRoot"] is False
    nobody = pod({"template": {"spec": {"securityContext": {"runAsUser": None}}}})
    assert "runAsUser" not in nobody["spec"]["securityContext"]


def test_the_longest_job_name_gives_a_valid_pod_name_and_labels():
    metadata = pod(name="a" * 53 + "." + "b" * 199, suffix="0123abcd")["metadata"]
    assert metadata["name"] == "a" * 53 + "-0123abcd"
    assert all(len(value) <= 63 for value in metadata["labels"].values())


@pytest.mark.parametrize("planned", [False, True])
def test_the_config_map_is_needed_only_until_the_plan_is_made(planned):
    volumes = pod({"filesFrom": "helpers"}, planned=planned)["spec"]["volumes"]
    assert [each["configMap"]["optional"] for each in volumes if "configMap" in each] == [planned]
