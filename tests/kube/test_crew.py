"""An upgrade's effect on a job's pods, step by step. The API server here is a stand-in."""

import asyncio
import uuid

from kreduce.model.shapes import JOB_SHAPE
from kreduce_operator.controller import pods
from kreduce_operator.controller.cluster import Cluster
from kreduce_operator.controller.crew import Crew
from kreduce_operator.controller.image import JobImage
from kreduce_operator.controller.pod_calls import PodCalls
from kreduce_operator.coordinator.coordinator import Coordinator
from kreduce_operator.k8s.names import KIND
from kreduce_operator.k8s.templates import worker_container
from kreduce_operator.scheduler.demand import Staffing
from tests.kube.samples import CONFIG, spec

JOB = {"kind": KIND, "metadata": {"name": "job", "namespace": "team", "uid": "job"}}


class Upgraded:
    """A job that was begun on the image `old`. It is its own API server."""

    def __init__(self, charts):
        self.answers = asyncio.Event()
        self.answers.set()
        self.cluster = Cluster(self, CONFIG, "PEM", lambda key: None)
        self.coordinator = Coordinator(pods.job_settings("job", "team", spec(), CONFIG))
        image = JobImage("old", "", charts)
        calls = PodCalls(self.cluster, CONFIG, JOB, self.coordinator, None, image, lambda: None)
        self.crew = Crew(self.cluster, JOB, self.coordinator, calls, image, lambda cause: None)

    async def call(self, method, url, body, **query):
        await self.answers.wait()
        body["metadata"] |= {"uid": str(uuid.uuid4()), "resourceVersion": "1"}
        return body

    async def delete(self, plural, body, force):
        return None

    async def passes(self):
        for _ in range(3):
            self.crew.observe()
            self.crew.resize()
            await asyncio.sleep(0.01)

    def images(self):
        found = self.cluster.pods.by_uid.values()
        return {pod["metadata"]["name"]: worker_container(pod)["image"] for pod in found}

    async def refuse(self, image):
        for name in (name for name, its in self.images().items() if its == image):
            self.coordinator.note_other_protocol(name)
        await self.passes()


def test_a_job_on_its_own_image_is_told_to_build_it_again():
    async def story():
        job = Upgraded(charts=None)
        await job.passes()
        await job.refuse("old")
        assert job.coordinator.verdict.reason == "BadImage"
        assert "the image old has another release" in job.coordinator.verdict.message

    asyncio.run(story())


def test_a_pod_that_was_being_made_on_the_old_image_does_not_fail_the_job(monkeypatch):
    async def story():
        job = Upgraded(charts="new")
        await job.passes()
        job.answers.clear()
        monkeypatch.setattr(Coordinator, "staffing", Staffing({JOB_SHAPE: 2}, {JOB_SHAPE: 2}, 2))
        await job.passes()
        await job.refuse("old")
        job.answers.set()
        await job.passes()
        await job.refuse("old")
        assert job.coordinator.verdict is None
        assert [*job.images().values()] == ["new", "new"]

    asyncio.run(story())
