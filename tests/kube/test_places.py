import msgspec
import pytest

from kreduce.model.spec import Spec
from kreduce_operator.controller.outputs import Writer, output_holder
from kreduce_operator.controller.places import Places
from kreduce_operator.controller.pods import claim_of
from tests.kube.samples import pod, spec, template

OTHER_CLAIM = template(
    [{"name": "v", "persistentVolumeClaim": {"claimName": "results"}}],
    volumeMounts=[{"name": "v", "mountPath": "/mnt", "subPath": "team"}],
)


@pytest.mark.parametrize(
    ("source", "output", "storage", "claim", "scratch"),
    [
        ("in", "out", {}, "kreduce-data", "/data/.kreduce"),
        ("s3://b/in", "s3://b/runs/out/", {}, None, "s3://b/runs/_kreduce"),
        ("/usr/share/dict", "s3://b", {}, None, "s3://b/_kreduce"),
        ("/data/in", "s3://b/out", {}, "kreduce-data", "s3://b/_kreduce"),
        ("/database", "s3://b/out", {}, None, "s3://b/_kreduce"),
        ("s3://b/in", "s3://b/out", {"scratch": "tmp"}, "kreduce-data", "/data/tmp"),
        ("s3://b/in", "s3://b/out", {"claimName": "models"}, "models", "s3://b/_kreduce"),
        ("s3://b/in", "out", {"scratch": "s3://c/tmp/"}, "kreduce-data", "s3://c/tmp"),
    ],
)
def test_a_job_has_a_claim_only_if_it_uses_one(source, output, storage, claim, scratch):
    places = Places(spec(input={"paths": [source]}, output={"path": output}, storage=storage), {})
    assert (places.claim, places.scratch) == (claim, scratch)


@pytest.mark.parametrize(
    ("fields", "claim"),
    [
        ({"code": "Input(paths=['in'])"}, "kreduce-data"),
        ({"code": "Input(paths=['in'])", "input": {"encoding": "cp1252"}}, "kreduce-data"),
        ({"code": "import helper", "filesFrom": "helpers"}, "kreduce-data"),
        ({"app": "pkg.job"}, "kreduce-data"),
        ({"code": "Input(items=[1])"}, None),
        ({"code": "Input(paths=['in'])", "input": {"paths": ["https://127.0.0.1/a?b"]}}, None),
    ],
)
def test_a_job_whose_code_may_name_its_paths_has_the_claim(fields, claim):
    job = msgspec.convert(fields | {"output": {"path": "s3://b/out"}}, Spec)
    assert Places(job, {}).claim == claim


@pytest.mark.parametrize(
    ("path", "said"), [("http://127.0.0.1/a?b", "/a can only be read"), ("{{date}}", "fill in")]
)
def test_a_url_or_an_unfilled_date_is_no_output(path, said):
    with pytest.raises(ValueError, match=said):
        Places(spec(output={"path": path}), {})


def test_one_folder_has_one_name_however_a_job_reaches_it():
    mounted = Places(spec(output={"path": "/mnt/a/../out"}), OTHER_CLAIM)
    direct = Places(spec(output={"path": "team/out/"}, storage={"claimName": "results"}), {})
    assert mounted.output == direct.output == "results:/team/out"


@pytest.mark.parametrize(
    "fields",
    [
        {"output": {"path": "/out"}},
        {"output": {"path": "../tmp"}},
        {"storage": {"scratch": "/e/x"}},
    ],
)
def test_a_place_that_goes_with_the_pod_is_refused(fields):
    mount = {"name": "e", "mountPath": "/e"}
    with pytest.raises(ValueError, match="lost with the pod"):
        Places(spec(**fields), template([{"name": "e", "emptyDir": {}}], volumeMounts=[mount]))


@pytest.mark.parametrize(
    ("waiting", "created", "output", "holds"),
    [
        (True, "1", "c:/out", True),
        (True, "1", "c:/out/inner", True),
        (True, "1", "c:", True),
        (True, "1", "c:/output", False),
        (True, "1", "d:/out", False),
        (True, "3", "c:/out", False),
        (False, "3", "c:/out", True),
    ],
)
def test_an_overlapping_job_goes_first_if_it_is_older_or_has_begun(waiting, created, output, holds):
    own = Writer(True, "2", "own", "uid-2", "c:/out")
    other = Writer(waiting, created, "other", "uid-1", output)
    assert bool(output_holder(own, [own, other], [])) == holds


def test_a_job_waits_for_an_older_one_with_its_cache():
    own = Writer(True, "2", "own", "uid-2", "c:/out", "c:/cache")
    other = Writer(True, "1", "other", "uid-1", "c:/elsewhere", "c:/cache")
    assert output_holder(own, [own, other], []).message.endswith("uses the cache c:/cache")
    assert not output_holder(own, [own, other._replace(cache=None)], [])


def test_a_deleted_jobs_pod_holds_the_output_until_it_stops():
    own, left = Writer(True, "2", "own", "uid-2", "kreduce-data:/out"), pod()
    assert "pod count-abcdef" in output_holder(own, [], [left]).message
    assert not output_holder(own, [], [left | {"status": {"phase": "Failed"}}])


@pytest.mark.parametrize(
    ("storage", "status", "claim"),
    [
        ({}, {}, None),
        ({"claimName": "kreduce-data"}, {}, "kreduce-data"),
        ({"claimName": "kreduce-data"}, {"epoch": 1, "claim": "kreduce-data"}, "kreduce-data"),
        ({"claimName": "kreduce-data"}, {"epoch": 1}, None),  # the first release filled it in
        ({"claimName": "models"}, {"epoch": 1}, "models"),
    ],
)
def test_a_job_on_s3_mounts_the_claim_that_it_names(storage, status, claim):
    paths = {"input": {"paths": ["s3://b/in"]}, "output": {"path": "s3://b/out"}}
    spec = msgspec.convert({"app": "x", "storage": storage, **paths}, Spec)
    assert claim_of({"status": status}, Places(spec, {})) == claim
