"""Who may call the operator, and what its pods may do."""

import base64
import json
from contextlib import contextmanager

import grpc
import pytest

from kreduce.protocol import SERVER_NAME
from kreduce.protocol import coordinator_pb2 as pb
from kreduce.protocol.coordinator_pb2_grpc import CoordinatorStub
from tests.cluster.gated import GatedJob
from tests.cluster.harness import api, helm_upgrade, kubectl, operator_pod, operator_port, until

AUDIENCE = "kreduce.default.svc"
OPERATOR = "system:serviceaccount:default:kreduce"


@contextmanager
def coordinator():
    secret = api("GET", "/api/v1/namespaces/default/secrets/kreduce-tls")
    credentials = grpc.ssl_channel_credentials(base64.b64decode(secret["data"]["tls.crt"]))
    options = [("grpc.ssl_target_name_override", SERVER_NAME), ("grpc.enable_http_proxy", 0)]
    with operator_port(7070) as address, grpc.secure_channel(address, credentials, options) as line:
        yield CoordinatorStub(line)


def token(space, pod=None, audience=AUDIENCE):
    bound = ["--bound-object-kind=Pod", f"--bound-object-name={pod}"] if pod else []
    return space.kubectl(
        "create", "token", "default", f"--audience={audience}", *bound
    ).stdout.strip()


def call(method, request, token):
    metadata = [("authorization", f"Bearer {token}")] if token else []
    try:
        return method(request, metadata=metadata, timeout=20)
    except grpc.RpcError as error:
        return error.code()


def assert_only_its_own_token_works(space, job, pod):
    own = token(space, pod)
    header, claims, _ = own.split(".")
    strangers = {
        "none": None,
        "nonsense": "nonsense",
        "of no pod": token(space),
        "for another service": token(space, pod, audience="elsewhere"),
        "with another token's signature": f"{header}.{claims}.{token(space).split('.')[2]}",
    }
    report = pb.Report(id=pb.AttemptId(stage="map-1", index=3, attempt="1-0-0"), result=pb.Result())
    join = pb.JoinRequest(worker=pod)
    with coordinator() as stub:
        assert json.loads(call(stub.Join, join, own).settings)["uid"] == job.uid
        for kind, stranger in strangers.items():
            for method, request in [
                (stub.Join, join),
                (stub.Poll, pb.PollRequest(worker=pod, reports=[report])),
                (stub.Heartbeat, pb.HeartbeatRequest(worker=pod)),
                (stub.Sweep, pb.JobIds(uids=["x"])),
            ]:
                assert call(method, request, stranger) == grpc.StatusCode.UNAUTHENTICATED, kind


def test_a_caller_without_the_workers_own_token_gets_nothing_and_changes_nothing(space, clean):
    job, other = (GatedJob(space, "map", name=name, workers=1) for name in ("job", "other"))
    pod, foreign_pod = job.held("map")[0].pod, other.held("map")[0].pod
    assert_only_its_own_token_works(space, job, pod)
    foreign = token(space, foreign_pod)
    with coordinator() as stub:
        as_itself = pb.JoinRequest(worker=foreign_pod)
        assert json.loads(call(stub.Join, as_itself, foreign).settings)["uid"] == other.uid
        failure = pb.Failure(reason="InvalidJob", message="made up")
        id = pb.AttemptId(stage="map-1", index=3, attempt="1-0-0")
        poll = pb.PollRequest(worker=pod, reports=[pb.Report(id=id, failure=failure)])
        assert call(stub.Poll, poll, foreign) == grpc.StatusCode.PERMISSION_DENIED
        other.delete()
        until(lambda: call(stub.Join, as_itself, foreign) == grpc.StatusCode.UNAUTHENTICATED)
    job.open("map")
    assert job.complete_like(clean)["failures"] == []


def test_a_worker_has_no_token_that_the_api_server_takes(space):
    pod = GatedJob(space, "map", workers=1).held("map")[0].pod
    script = "test ! -e /var/run/secrets/kubernetes.io && cat /var/run/kreduce/identity/token"
    own = space.kubectl("exec", pod, "--", "sh", "-c", script).stdout
    review = api("POST", "/apis/authentication.k8s.io/v1/tokenreviews", {"spec": {"token": own}})
    assert "audiences" in review["status"]["error"]


def test_the_operator_is_admitted_by_pod_security_restricted_and_cannot_read_secrets(space):
    spec = operator_pod()["spec"] | {"serviceAccountName": "default", "serviceAccount": "default"}
    assert api(
        "POST", f"{space.path}/pods", {"metadata": {"name": "x"}, "spec": spec}, dryRun="All"
    )
    for namespace in (space.name, "default"):
        asked = "auth", "can-i", "get", "secrets", "-n", namespace, f"--as={OPERATOR}"
        assert kubectl(*asked, check=False).stdout.strip() == "no"


@pytest.mark.alone
def test_an_operator_confined_to_a_namespace_works_with_roles_alone(space, clean):
    try:
        helm_upgrade("--set", f"namespaces={{{space.name}}}")
        assert "kreduce" not in kubectl("get", "clusterroles,clusterrolebindings").stdout
        job = GatedJob(space, "map", workers=1)
        assert_only_its_own_token_works(space, job, job.held("map")[0].pod)
        job.open("map")
        job.complete_like(clean)
    finally:
        helm_upgrade()
