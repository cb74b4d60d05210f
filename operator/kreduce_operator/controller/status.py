"""A job's status: the coordinator's progress, and what only the cluster knows. Pure functions."""

from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Struct

from kreduce.model.reasons import Reason
from kreduce.model.spec import doc
from kreduce_operator.controller import checkpoint_text
from kreduce_operator.controller.diagnosis import Cause
from kreduce_operator.coordinator.messages import one_line
from kreduce_operator.coordinator.progress import Progress
from kreduce_operator.k8s.names import Manifest


class Condition(Struct, rename="camel"):
    type: Annotated[str, doc("Complete, Failed, Suspended or Stalled.")]
    status: Annotated[Literal["True", "False"], doc("Whether it holds.")]
    reason: Annotated[str, doc("The cause, as one word.")]
    message: Annotated[str, doc("The cause, as one line.")]
    last_transition_time: Annotated[datetime, doc("When `status` last changed.")]


class ClusterFacts(Struct, rename="camel", omit_defaults=True):
    """The fields of the status that the coordinator does not know."""

    workers: Annotated[int | None, doc("The workers that are in touch with the operator.")] = None
    conditions: Annotated[list[Condition], doc("Each appears once it has first held.")] = []
    start_time: Annotated[datetime | None, doc("When the job started or was last resumed.")] = None
    earlier_seconds: Annotated[int, doc("How long it ran before it was last suspended.")] = 0
    completion_time: Annotated[datetime | None, doc("When it succeeded or failed.")] = None
    holds_output: Annotated[bool, doc("Whether its turn to write its output has come.")] = False
    image: Annotated[str, doc("The workers' image, as it was named when the job began.")] = ""
    image_id: Annotated[str, doc("What the first worker's node called that image.")] = ""
    claim: Annotated[str | None, doc("The claim that workers mount. Empty: none.")] = None
    epoch: Annotated[int, doc("Counts the operator processes that have run this job.")] = 0

    def holding(self, kind: str) -> Condition | None:
        return next((c for c in self.conditions if c.type == kind and c.status == "True"), None)


class Event(NamedTuple):
    type: Literal["Normal", "Warning"]
    reason: str
    message: str


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def seconds_since(moment: datetime) -> float:
    return (datetime.now(UTC) - moment).total_seconds()


def read_facts(job: Manifest) -> ClusterFacts:
    return msgspec.convert(job.get("status", {}), ClusterFacts)


def read_progress(job: Manifest) -> Progress | None:
    """Raises ValueError for a status that a later kreduce wrote."""
    status = job.get("status", {})
    if "checkpoint" not in status:
        return None
    checkpoint = checkpoint_text.decode(status["checkpoint"])
    return msgspec.convert(status | {"checkpoint": checkpoint}, Progress)


def _set(facts: ClusterFacts, kind: str, holds: bool, reason: str, message: str = "") -> None:
    old = next((each for each in facts.conditions if each.type == kind), None)
    status: Literal["True", "False"] = "True" if holds else "False"
    if old or holds:
        since = old.last_transition_time if old and old.status == status else now()
        new = Condition(kind, status, str(reason), one_line(message), since)
        facts.conditions = [new if each is old else each for each in facts.conditions]
        facts.conditions += [] if old else [new]


def compose(
    job: Manifest,
    progress: Progress,
    *,
    stall: Cause | None,
    workers: int,
    holds_output: bool,
    kept: Manifest,
) -> Manifest:
    """The next status. `kept` holds the fields that say what the job's pods have."""
    facts = read_facts(job)
    verdict, suspended = progress.checkpoint.verdict, progress.phase == "Suspended"
    message = progress.message
    if stall and not verdict and not suspended:
        message = one_line(stall.message)
        _set(facts, "Stalled", True, stall.reason, message)
    else:
        _set(facts, "Stalled", False, "NotWaiting")
    if suspended:
        message = "suspended: set spec.suspend to false to go on"
        _set(facts, "Suspended", True, "Suspended", message)
    else:
        _set(facts, "Suspended", False, "Resumed")
    if verdict:
        kind = "Complete" if verdict.succeeded else "Failed"
        _set(facts, kind, True, verdict.reason, verdict.message or "the output is complete")
        facts.completion_time = facts.completion_time or now()
    if suspended and facts.start_time:
        facts.earlier_seconds += max(0, int((now() - facts.start_time).total_seconds()))
    facts.start_time = None if suspended else facts.start_time or now()
    facts.workers = 0 if verdict or suspended else workers
    facts.holds_output = holds_output and not verdict
    facts.epoch = progress.checkpoint.epoch
    facts.image_id = ""  # `kept` has it, unless the job has just moved to another image

    checkpoint = checkpoint_text.encode(progress.checkpoint)
    fields: Manifest = msgspec.to_builtins(progress) | msgspec.to_builtins(facts)
    if not progress.current:  # the API server drops a null, and the status would then differ
        del fields["current"]
    return fields | kept | {"message": message, "checkpoint": checkpoint}


def compose_refusal(job: Manifest, error: ValueError) -> Manifest:
    """The status of a job for which no coordinator can be made."""
    facts = read_facts(job)
    fields: Manifest = dict(job.get("status", {}))
    if facts.epoch:  # some operator could run it
        message = f"upgrade kreduce to go on: {error}"
        _set(facts, "Stalled", True, Reason.OPERATOR_TOO_OLD, message)
    else:
        _set(facts, "Failed", True, Reason.INVALID_JOB, message := str(error))
        fields["phase"], facts.completion_time = "Failed", now()
    fields.update(msgspec.to_builtins(facts), message=one_line(message))
    return fields


def events(old: Manifest, new: Manifest) -> list[Event]:
    """What is worth an Event in the step from one status to the next."""
    found = []
    if "startTime" in new and "startTime" not in old:
        found.append(Event("Normal", "Resumed" if old else "Started", "the job runs"))
    for failure in new.get("failures", []):
        if failure not in old.get("failures", []):
            message = f"{failure['task']} on {failure['pod']}: {failure['message']}"
            found.append(Event("Warning", failure["reason"], message))
    before = {(each["type"], each["status"], each["reason"]) for each in old.get("conditions", [])}
    for each in new.get("conditions", []):
        if each["status"] == "True" and (each["type"], "True", each["reason"]) not in before:
            bad = each["type"] in ("Failed", "Stalled")
            found.append(Event("Warning" if bad else "Normal", each["reason"], each["message"]))
    return found
