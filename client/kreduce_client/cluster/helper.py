"""Starts a helper pod, opens a channel to it, and removes it afterwards."""

import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime

import msgspec

from kreduce.model.reasons import Reason
from kreduce.model.spec import Spec, Storage
from kreduce.transfer import messages
from kreduce.transfer.channel import SILENCE_SECONDS, BrokenChannelError, Channel
from kreduce_client.cluster.helper_pod import HELPER_LABEL, PROGRAM, helper_pod
from kreduce_client.cluster.session import ClusterError, Session
from kreduce_client.errors import KreduceError, say
from kreduce_client.transfers import explained
from kreduce_operator.controller import diagnosis, pods
from kreduce_operator.controller.places import Places
from kreduce_operator.k8s import names
from kreduce_operator.k8s.api import ignoring
from kreduce_operator.k8s.names import Manifest

QUIET_SECONDS = 5  # a normal start meets obstacles that last a moment
BROKEN_SECONDS = 15
START_SECONDS = 300
_CLAIMS = "persistentvolumeclaims"


class NoClaimError(KreduceError):
    pass


class JobStorage:
    """Where a job's files lie, as the helper is told: relative paths start on the claim."""

    def __init__(self, api: Session, job: Manifest) -> None:
        self._api, config = api, api.chart
        try:
            self.spec = msgspec.convert(job["spec"], Spec)
            self._template = pods.user_template(self.spec, config)
            self._places = Places(self.spec, self._template)
        except (ValueError, AttributeError, KeyError, TypeError) as error:
            raise KreduceError(f"this kreduce cannot use the job's spec: {error}") from error
        self._claim = pods.claim_of(job, self._places)
        self.scratch = self._places.scratch.removeprefix(f"{names.VOLUME_PATH}/")

    def open(
        self, *, as_worker: bool = False, make: bool = False
    ) -> AbstractContextManager[Channel]:
        """Starts a helper there. With `make`, a missing claim is made."""
        if make and self._claim:
            _make_claim(self._api, self.spec.storage)
        return _helper(self._api, self._template, self._claim, as_worker)


def open_claim(
    api: Session, name: str, size: str | None = None, *, make: bool = False
) -> AbstractContextManager[Channel]:
    """Starts a helper on a claim. With `make`, a missing claim is made."""
    template = api.chart.template
    if make:
        _make_claim(api, Storage(claim_name=name, size=size or Storage().size))
    return _helper(api, template, name, as_worker=False)


def _make_claim(api: Session, storage: Storage) -> None:
    if not api.find(api.path(_CLAIMS, storage.claim)):
        with ignoring(409):  # a job or another copy was quicker
            api.call("POST", api.path(_CLAIMS), pods.new_claim(storage, api.chart))
            say(f"made the claim {storage.claim}, of {storage.size}")


@contextmanager
def _helper(
    api: Session, template: Manifest, claim_name: str | None, as_worker: bool
) -> Iterator[Channel]:
    claim = api.find(api.path(_CLAIMS, claim_name)) if claim_name else None
    if claim_name and not claim:
        raise NoClaimError(f"there is no claim {claim_name} in the namespace {api.namespace}")
    name = f"kreduce-helper-{secrets.token_hex(4)}"
    _sweep(api)
    refused = False
    try:
        try:
            pod = helper_pod(name, api.chart, template, claim, as_worker=as_worker)
            api.call("POST", api.path("pods"), pod)
        except ClusterError as error:
            refused = not error.is_passing
            raise KreduceError(f"cannot start a helper pod: {error}") from error
        _wait_until_running(api, name, claim)
        with explained(), _connect(api, name) as channel:
            yield channel
    finally:
        if not refused:
            _remove(api, name)


def _sweep(api: Session) -> None:
    """Helpers whose command was killed have ended or never start, and cannot remove themselves."""
    for pod in api.call("GET", api.path("pods"), labelSelector=HELPER_LABEL)["items"]:
        made = datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
        is_old = time.time() - made.timestamp() > 2 * START_SECONDS
        if diagnosis.has_stopped(pod) or (is_old and pod["status"].get("phase") == "Pending"):
            _remove(api, pod["metadata"]["name"])


def _remove(api: Session, name: str) -> None:
    try:
        api.call("DELETE", api.path("pods", name), gracePeriodSeconds="0")
    except ClusterError as error:
        if error.status != 404:
            say(f"the pod {name} ends by itself, but could not be removed: {error}")


def _wait_until_running(api: Session, name: str, claim: Manifest | None) -> None:
    start, said = time.monotonic(), ""
    while not diagnosis.is_running(pod := api.call("GET", api.path("pods", name))):
        if ending := diagnosis.ending(pod):
            raise KreduceError(f"the helper pod did not start: {ending.message}")
        waited = time.monotonic() - start
        if waited > QUIET_SECONDS:
            cause = diagnosis.obstacle(pod)
            why = cause.message if cause else _last_event(api, claim, pod)
            broken = cause and cause.reason in (Reason.IMAGE_PULL_FAILED, Reason.POD_NOT_STARTED)
            if waited > (BROKEN_SECONDS if broken else START_SECONDS):
                raise KreduceError(f"the helper pod did not start: {why}")
            if why != said:
                say(f"waiting for the helper pod: {(said := why)}")
        time.sleep(0.1 if waited < QUIET_SECONDS else 0.5)


def _last_event(api: Session, claim: Manifest | None, pod: Manifest) -> str:
    """Why a claim is not bound, or a volume not mounted, stands only in events."""
    subject = claim if claim and "nodeName" not in pod["spec"] else pod
    with suppress(ClusterError):
        selector = f"involvedObject.uid={subject['metadata']['uid']}"
        if events := api.call("GET", api.path("events"), fieldSelector=selector)["items"]:
            last = max(events, key=lambda event: int(event["metadata"]["resourceVersion"]))
            return str(last.get("message"))
    return f"see `kubectl describe pod {pod['metadata']['name']} -n {api.namespace}`"


@contextmanager
def _connect(api: Session, name: str) -> Iterator[Channel]:
    complaints = bytearray()

    def demultiplex(channel: int, data: bytes) -> bytes:
        if channel == 2:
            complaints[:] = (complaints + data)[-500:]
        return data if channel == 1 else b""

    query = [("container", names.CONTAINER)]
    query += [("command", word) for word in (*PROGRAM, "serve", name)]
    query += [(stream, "true") for stream in ("stdin", "stdout", "stderr")]
    near, far = socket.socketpair()
    with near:
        api.bridge(f"{api.path('pods', name)}/exec", query, far, demultiplex)
        near.settimeout(SILENCE_SECONDS)
        channel = Channel(near.recv, near.sendall)
        try:
            if channel.expect(messages.Hello).version != messages.VERSION:
                raise KreduceError("the cluster has another release of kreduce: install that one")
            yield channel
        except BrokenChannelError as error:
            last_words = complaints.decode(errors="replace").strip().rpartition("\n")[2]
            why = last_words or "run the command again"
            raise KreduceError(f"the connection to the helper pod broke: {why}") from error
        finally:
            with suppress(OSError):
                near.shutdown(socket.SHUT_RDWR)
