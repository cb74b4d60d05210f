"""Creates jobs, reads them, and follows them to their end."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from kreduce_client import bars
from kreduce_client.cluster.session import ClusterError, Session
from kreduce_client.errors import KreduceError, say
from kreduce_operator.controller import pods
from kreduce_operator.coordinator.progress import Progress
from kreduce_operator.k8s.api import ignoring
from kreduce_operator.k8s.names import CANCEL_ANNOTATION, JOBS, KIND, Manifest
from kreduce_operator.scheduler.checkpoint import Checkpoint

UNNOTICED_SECONDS = 10
REPLACE_SECONDS = 60


class JobDeletedError(KreduceError):
    pass


def read_progress(job: Manifest) -> Progress:
    """A job's status, but for the checkpoint, which may be of a later format."""
    blank = Checkpoint(format=0, epoch=0)
    fields = {"phase": "Pending"} | job.get("status", {}) | {"checkpoint": blank}
    return msgspec.convert(fields, Progress)


def has_ended(job: Manifest) -> bool:
    return job.get("status", {}).get("phase") in ("Succeeded", "Failed")


def look_again(api: Session, job: Manifest) -> Manifest:
    meta = job["metadata"]
    current = api.find(api.path(JOBS, meta["name"]))
    if not current or current["metadata"]["uid"] != meta["uid"]:
        raise JobDeletedError(f"the job {meta['name']} was deleted before its end was seen")
    return current


def cancel(api: Session, job: Manifest) -> Manifest:
    """Has the operator end the job, and returns it as it ended."""
    meta = job["metadata"]
    # With the UID, the server refuses to change a later job of that name.
    change = {"metadata": {"uid": meta["uid"], "annotations": {CANCEL_ANNOTATION: "true"}}}
    if not has_ended(job := look_again(api, job)):
        job = follow(api, api.call("PATCH", api.path(JOBS, meta["name"]), change))
    return job


def paths_in_use(api: Session, claim: str) -> dict[str, str]:
    """The paths and globs on a claim that unfinished jobs read or write, each with its job."""
    used: dict[str, str] = {}
    for job in (job for job in list_jobs(api) if not has_ended(job)):
        with suppress(ValueError):  # it will never run
            places, meta = pods.read_spec(job, api.chart)[1], job["metadata"]
            paths = [*places.paths, f"{places.scratch}/*/{meta['uid']}*"]
            for found in filter(None, map(places.on_claim, paths)):
                used |= {found[1]: meta["name"]} if found[0] == claim else {}
    return used


def list_jobs(api: Session) -> list[Manifest]:
    jobs: list[Manifest] = api.call("GET", api.path(JOBS))["items"]
    return sorted(jobs, key=lambda job: job["metadata"]["creationTimestamp"])


def read_job(api: Session, name: str) -> Manifest:
    if job := api.find(api.path(JOBS, name)):
        return job
    newest = ""
    with suppress(ClusterError):
        newest = ", ".join(job["metadata"]["name"] for job in list_jobs(api)[:-6:-1])
    hint = f"the newest are {newest}" if newest else "choose another with -n"
    raise KreduceError(f"there is no job {name} in the namespace {api.namespace}: {hint}")


def check_name_is_free(api: Session, job: Manifest) -> None:
    if api.find(api.path(JOBS, name := job["metadata"]["name"])):
        raise _name_taken(api, KIND, name)


def _name_taken(api: Session, kind: str, name: str) -> KreduceError:
    what, short = ("job", "mrjob") if kind == KIND else (kind, kind.lower())
    deletion = f"kubectl delete {short} {name} -n {api.namespace}"
    way_out = f"choose another --name, add --replace, or `{deletion}`"
    return KreduceError(f"there is already a {what} {name}: {way_out}")


def create_owned(
    api: Session, owner: Manifest, *owned: Manifest, replace: bool = False
) -> Manifest:
    """Makes all or none, and returns the owner. It goes first, so the rest go when it does."""
    name, kind = owner["metadata"]["name"], owner["kind"]
    try:
        made = _replace(api, owner, owned) if replace else _create(api, owner, insist=False)
    except ClusterError as error:
        if error.status != 409:
            raise
        raise _name_taken(api, kind, name) from error
    reference = {"apiVersion": owner["apiVersion"], "kind": kind, "name": name}
    references = {"ownerReferences": [reference | {"uid": made["metadata"]["uid"]}]}
    try:
        for each in owned:
            _create(api, each | {"metadata": each["metadata"] | references}, replace)
    except (ClusterError, KeyboardInterrupt):
        with suppress(ClusterError):
            api.call("DELETE", api.path(_plural(owner), name))  # it would wait for them in vain
        raise
    return made


def _replace(api: Session, owner: Manifest, owned: Iterable[Manifest]) -> Manifest:
    """The server checks an object before its name, so nothing is deleted for a wrong one."""
    with ignoring(409):
        return _create(api, owner, insist=False)
    for each in owned:
        with ignoring(404, 409):  # 404: a binding, whose role is not made yet
            api.call("POST", api.path(_plural(each)), each, fieldValidation="Strict", dryRun="All")
    with ignoring(404):  # only once, since another of that name would be someone else's
        api.call("DELETE", api.path(_plural(owner), owner["metadata"]["name"]))
    return _create(api, owner, insist=True)


def _create(api: Session, manifest: Manifest, insist: bool) -> Manifest:
    deadline = time.monotonic() + REPLACE_SECONDS * insist
    while True:
        try:
            return api.call("POST", api.path(_plural(manifest)), manifest, fieldValidation="Strict")
        except ClusterError as error:
            if error.status != 409 or time.monotonic() >= deadline:
                raise
        time.sleep(0.2)  # what the earlier one owned goes a moment after it


def _plural(manifest: Manifest) -> str:
    return f"{manifest['kind'].lower()}s"


def follow(api: Session, job: Manifest) -> Manifest:
    """Shows the job's progress, and returns it as it ended."""
    name, start = job["metadata"]["name"], time.monotonic()
    try:
        with bars.following() as show:
            for job in _versions(api, job):  # noqa: B020
                progress = read_progress(job)
                if "status" not in job and time.monotonic() - start > UNNOTICED_SECONDS:
                    progress.message = (
                        f"is the operator running, and does it serve {api.namespace}?"
                    )
                show(progress)
                if has_ended(job):
                    break
    except KeyboardInterrupt:
        say(f"the job goes on; to stop it: kubectl delete mrjob {name} -n {api.namespace}")
        raise
    return job


def _versions(api: Session, job: Manifest) -> Iterator[Manifest]:
    """Polls, ever less often. Unlike a watch, that cannot go silent."""
    start, away = time.monotonic(), False
    while True:
        yield job
        time.sleep(min(0.1 + (time.monotonic() - start) / 60, 2))
        try:
            job, away = look_again(api, job), False
        except ClusterError as error:
            if not error.is_passing:
                raise
            if not away:
                say(f"{error}; still waiting")
            away = True
