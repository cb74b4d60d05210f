"""Keeps a job's workers on the image that the first of them ran, though its tag may move."""

from kreduce.model.reasons import Reason
from kreduce.model.spec import Spec
from kreduce_operator.controller.config import Config
from kreduce_operator.controller.diagnosis import Cause
from kreduce_operator.controller.status import ClusterFacts
from kreduce_operator.k8s.names import CONTAINER, Manifest
from kreduce_operator.k8s.templates import worker_container


class JobImage:
    def __init__(self, name: str, id: str, charts: str | None) -> None:
        """`id` is what a node called the first worker's image, or "" if none has run yet.

        `charts` is the chart's present image, or None if the job names its own.
        """
        self.name = name
        self.id = id
        self.is_renewed = False
        self._charts = charts
        self._digest_pulls = True

    @property
    def reference(self) -> str:
        """The image that a new pod asks for. One that was loaded into the nodes has no digest."""
        repository, _, digest = self.id.removeprefix("docker-pullable://").partition("@")
        same = repository.rpartition("/")[2] == self.name.rpartition("/")[2].partition(":")[0]
        if digest and same and self._digest_pulls and "@" not in self.name:
            return f"{self.name}@{digest}"
        return self.name

    def give_up_digest(self, pod: Manifest) -> bool:
        """Notes a pod that cannot pull. Returns whether one with the plain name might do better."""
        by_digest: bool = worker_container(pod)["image"].startswith(f"{self.name}@")
        self._digest_pulls &= not by_digest
        return by_digest

    def renew(self) -> bool:
        """Moves a job on the chart's image to the present one, once. Returns whether it did."""
        if self.is_renewed or not self._charts:
            return False
        self.name, self.id, self.is_renewed = self._charts, "", True
        return True

    def is_unproven(self, pod: Manifest) -> bool:
        """A pod may call in before its node has told which image it runs."""
        return bool(self.id and self._must_match(pod) and _digest(_id_of(pod)) != _digest(self.id))

    def check(self, pod: Manifest) -> Cause | None:
        """Notes the image that the first pod runs, and holds the others against it."""
        self.id = self.id or _id_of(pod)
        if (id := _id_of(pod)) and self.is_unproven(pod):
            return Cause(
                Reason.CODE_CHANGED,
                f"the image {self.name} changed while the job ran, from {_digest(self.id)[:19]} to"
                f" {_digest(id)[:19]}: run the job again, and give each build a tag of its own",
            )
        return None

    def _must_match(self, pod: Manifest) -> bool:
        # A chart upgrade may move the chart's tag. Workers then check the job's code themselves.
        return not self._charts and "@" not in worker_container(pod)["image"]


def image_of(spec: Spec, facts: ClusterFacts, config: Config) -> JobImage:
    own = worker_container(spec.template or {}).get("image") or spec.image
    charts = worker_container(config.template).get("image") or config.image
    return JobImage(facts.image or own or charts, facts.image_id, None if own else charts)


def _id_of(pod: Manifest) -> str:
    statuses = pod.get("status", {}).get("containerStatuses", [])
    return next((each.get("imageID", "") for each in statuses if each["name"] == CONTAINER), "")


def _digest(id: str) -> str:
    return id.rpartition("@")[2]
