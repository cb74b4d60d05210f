"""The operator's controller and service, over a stand-in for the API server with one job."""

import asyncio
import json
import sys
from pathlib import Path

import grpc

from kreduce_operator.controller.config import Config
from kreduce_operator.controller.controller import Controller
from kreduce_operator.coordinator.service import make_server
from kreduce_operator.k8s import names
from kreduce_operator.k8s.api import Api, ApiError
from kreduce_operator.k8s.names import Manifest

CONFIG = Config(name="kreduce", namespace="bench", image="kreduce")
API_SECONDS = 0.005


class StandIn(Api):
    """The job lies in a file, so that it outlives this process. All its pods already run."""

    def __init__(self, job: Path) -> None:
        self._job = job

    async def call(
        self, method: str, url: str, body: Manifest | None = None, **query: str
    ) -> Manifest:
        await asyncio.sleep(API_SECONDS)
        if body and url.endswith("/tokenreviews"):
            uid = body["spec"]["token"].rpartition(".")[2].rstrip("x")
            user = {"extra": {"authentication.kubernetes.io/pod-uid": [uid]}}
            return {"status": {"authenticated": True, "audiences": [CONFIG.host], "user": user}}
        if body and url.endswith("/events"):
            return body
        job: Manifest = json.loads(self._job.read_bytes())
        meta = job["metadata"]
        if body and url.endswith("/status"):
            meta["resourceVersion"] = str(int(meta["resourceVersion"]) + 1)
            job["status"] = body["status"]
            (draft := self._job.with_suffix(".draft")).write_text(json.dumps(job))
            draft.replace(self._job)
            return job
        if method != "GET":
            raise ApiError(403, "no pod should have to be replaced")
        if url.endswith("/pods"):
            return {"metadata": meta, "items": [_pod(n) for n in range(job["spec"]["workers"])]}
        return {"metadata": meta, "items": [job]}


def new_job(workers: int) -> Manifest:
    meta = {"name": "job", "namespace": "bench", "uid": "job", "resourceVersion": "1"}
    meta["creationTimestamp"] = "2026-01-01T00:00:00Z"
    places = {"input": {"paths": ["s3://none/in"]}, "output": {"path": "s3://none/out"}}
    spec = {"app": "wordcount", "workers": workers, "backupTasks": False, **places}
    return {"kind": names.KIND, "metadata": meta, "spec": spec}


def _pod(number: int) -> Manifest:
    meta: Manifest = {"name": f"w{number}", "uid": f"w{number}", "namespace": "bench"}
    meta |= {"resourceVersion": "1", "labels": {names.JOB_LABEL: "job"}}
    meta["ownerReferences"] = [{"kind": names.KIND, "uid": "job"}]
    container = {"name": names.CONTAINER, "image": CONFIG.image}
    return {
        "metadata": meta,
        "spec": {"nodeName": f"node{number // 30}", "containers": [container]},
        "status": {
            "phase": "Running",
            "startTime": "2026-01-01T00:00:00Z",
            "containerStatuses": [container | {"state": {"running": {}}}],
        },
    }


async def main(folder: Path, address: str) -> None:
    key, certificate = ((folder / name).read_bytes() for name in ("key", "certificate"))
    controller = Controller(StandIn(folder / "job.json"), CONFIG, certificate.decode())
    await controller.cluster.relist()
    server = make_server(controller.authenticate, controller.find_deleted)
    server.add_secure_port(address, grpc.ssl_server_credentials([(key, certificate)]))
    await server.start()
    controller.lead()
    await controller.keep_house()


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), sys.argv[2]))
