"""The manual's health check for Flux. The API server evaluates it, with the CEL that Flux uses."""

import json
import re

import pytest
import yaml

from tests.cluster.harness import ROOT, api, kubectl, until

PAGE = (ROOT / "docs/cluster.md").read_text().partition("### Flux")[2]
(CHECK,) = yaml.safe_load(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])["spec"][
    "healthCheckExprs"
]
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


@pytest.fixture
def health(space):
    """Gives the names of the expressions that hold for a status: each is a rule that it breaks."""
    group = f"{space.name}.example.com"
    rules = [
        {"rule": f"![self.spec].all(status, {CHECK[name]})", "message": f"holds:{name}"}
        for name in ("current", "failed")
    ]
    status = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    status["properties"] = {"phase": {"type": "string", "maxLength": 20}}
    schema = {"type": "object", "properties": {"spec": status}, "x-kubernetes-validations": rules}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    spec = {"group": group, "scope": "Cluster", "versions": [version]}
    spec["names"] = {"kind": "Check", "plural": "checks"}
    api("POST", CRDS, {"metadata": {"name": f"checks.{group}"}, "spec": spec})
    until(lambda: api("GET", f"/apis/{group}/v1/checks"))

    def health(status):
        check = {"apiVersion": f"{group}/v1", "kind": "Check", "metadata": {"name": "job"}}
        path, body = f"/apis/{group}/v1/checks?dryRun=All", json.dumps(check | {"spec": status})
        done = kubectl("create", "--raw", path, "-f", "-", stdin=body, check=False)
        holding = re.findall(r"holds:(\w+)", done.stderr)
        assert bool(holding) == bool(done.returncode), done.stderr
        assert "evaluating" not in done.stderr
        return holding

    yield health
    api("DELETE", f"{CRDS}/checks.{group}")


def test_a_job_is_healthy_or_failed_only_by_its_verdict(space, health):
    space.volume()
    good, bad = space.submit("good"), space.submit("bad", input={"paths": ["missing"]})
    stalled = space.submit("stalled", template={"spec": {"schedulingGates": [{"name": "a/b"}]}})
    made = api("GET", good.url)
    assert (made["apiVersion"], made["kind"]) == (CHECK["apiVersion"], CHECK["kind"])
    stalled.stall("WaitingForRoom")
    assert health({}) == health(stalled.status) == []
    assert health(bad.fail("InputNotFound")) == ["failed"]
    assert health(good.complete()) == ["current"]
