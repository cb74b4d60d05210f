"""A race that the cluster tests cannot time: the API server here is a stand-in."""

import asyncio
import copy

import msgspec

from kreduce_operator.controller import status
from kreduce_operator.controller.cluster import Cluster
from kreduce_operator.controller.job import Job
from kreduce_operator.k8s import names
from kreduce_operator.k8s.api import ApiError
from tests.kube.samples import CONFIG
from tests.scheduler.test_stories import Story


class Server:
    """Holds one job, whose last operator gets in one more write after the next has read it."""

    def __init__(self, body, late_status):
        self.body, self._late_status = body, late_status
        self.written = asyncio.get_running_loop().create_future()

    async def find(self, url):
        return copy.deepcopy(self.body)

    async def call(self, method, url, body=None):
        if method != "PUT":
            return {"metadata": {"uid": "namespace"}}
        if self.body["metadata"]["resourceVersion"] == "1":
            self.body["metadata"]["resourceVersion"], self.body["status"] = "2", self._late_status
        if body["metadata"]["resourceVersion"] != "2":
            raise ApiError(409, "the object has been modified")
        self.written.set_result(body["status"])
        raise asyncio.CancelledError  # the test has what it came for


async def first_write_of_a_new_operator():
    metadata = {"name": "job", "namespace": "team", "uid": "job", "resourceVersion": "1"}
    metadata["creationTimestamp"] = "2026-01-01T00:00:00Z"
    old = Story(splits=3)
    body = {"kind": names.KIND, "metadata": metadata, "spec": msgspec.to_builtins(old.spec)}

    def saved():
        return status.compose(body, old.status, stall=None, workers=1, holds_output=True, kept={})

    body["status"] = saved()
    old.finish(old.take())
    server = Server(copy.deepcopy(body), saved())
    cluster = Cluster(server, CONFIG, "PEM", lambda key: None)
    running = asyncio.create_task(Job(cluster, body, lambda namespace: []).run())
    try:
        return await asyncio.wait_for(server.written, 30)
    finally:
        running.cancel()


def test_a_new_operator_does_not_undo_a_late_write_of_the_old_one():
    written = asyncio.run(first_write_of_a_new_operator())
    assert (written["epoch"], written["maps"]) == (2, "1/3")
