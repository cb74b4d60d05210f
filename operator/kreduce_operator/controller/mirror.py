"""The operator's copy of one kind of object.

Watches, lists and the answers to its own writes all feed it, in any order: the newest version wins.
"""

import time
from collections.abc import Callable

from kreduce_operator.k8s.names import KIND, Manifest

# Longer than any request may take, so that a late answer cannot bring an object back.
TOMBSTONE_SECONDS = 120

JobKey = tuple[str, str]


def job_key(body: Manifest) -> JobKey:
    """The namespace and UID of the job that owns this object, or that it is.

    With the namespace in the key, no pod can claim to belong to a job of another namespace.
    """
    meta = body["metadata"]
    owners = [o["uid"] for o in meta.get("ownerReferences", []) if o["kind"] == KIND]
    return meta["namespace"], owners[0] if owners and body.get("kind") != KIND else meta["uid"]


def _version(body: Manifest) -> int:
    return int(body["metadata"]["resourceVersion"])


class Mirror:
    def __init__(self, changed: Callable[[JobKey], None]) -> None:
        self.by_uid: dict[str, Manifest] = {}
        self._by_job: dict[JobKey, set[str]] = {}
        self._tombstones: dict[str, float] = {}
        self._changed = changed

    def of_job(self, key: JobKey) -> list[Manifest]:
        return [self.by_uid[uid] for uid in self._by_job.get(key, ())]

    def in_namespace(self, namespace: str) -> list[Manifest]:
        return [each for each in self.by_uid.values() if each["metadata"]["namespace"] == namespace]

    def put(self, body: Manifest) -> None:
        uid = body["metadata"]["uid"]
        old = self.by_uid.get(uid)
        if uid in self._tombstones or (old and _version(old) >= _version(body)):
            return
        body["metadata"].pop("managedFields", None)
        self._forget(uid)
        self.by_uid[uid] = body
        self._by_job.setdefault(job_key(body), set()).add(uid)
        self._changed(job_key(body))

    def remove(self, body: Manifest) -> None:
        self._tombstones[body["metadata"]["uid"]] = time.monotonic()
        self._forget(body["metadata"]["uid"])
        self._changed(job_key(body))

    def take_list(self, listing: Manifest, namespace: str | None) -> None:
        """A watch that starts anew says nothing of what vanished meanwhile. A list does."""
        listed = {item["metadata"]["uid"] for item in listing["items"]}
        for body in self.in_namespace(namespace) if namespace else list(self.by_uid.values()):
            if body["metadata"]["uid"] not in listed and _version(body) <= _version(listing):
                self.remove(body)
        for item in listing["items"]:
            self.put(item)
        oldest = time.monotonic() - TOMBSTONE_SECONDS
        self._tombstones = {uid: at for uid, at in self._tombstones.items() if at > oldest}

    def _forget(self, uid: str) -> None:
        if old := self.by_uid.pop(uid, None):
            siblings = self._by_job[job_key(old)]
            siblings.remove(uid)
            if not siblings:
                del self._by_job[job_key(old)]
