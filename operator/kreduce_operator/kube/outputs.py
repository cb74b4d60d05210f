"""One writer an output."""

from collections.abc import Iterable
from typing import NamedTuple

from kreduce.reasons import Reason
from kreduce_operator.kube import names
from kreduce_operator.kube.diagnosis import Cause, has_stopped
from kreduce_operator.kube.names import Manifest
from kreduce_operator.kube.places import overlap


class Writer(NamedTuple):
    """An unfinished job. The least goes first: whoever has begun, and then the oldest."""

    waiting: bool
    created: str
    name: str
    uid: str
    output: str


def output_holder(job: Writer, others: Iterable[Writer], pods: Iterable[Manifest]) -> Cause | None:
    """Who, among the jobs and worker pods of the namespace, keeps `job` from its output."""
    if ahead := [other for other in others if other < job and overlap(other.output, job.output)]:
        first = min(ahead)
        return Cause(
            Reason.OUTPUT_BUSY, f"waiting for job {first.name}, which writes {first.output}"
        )
    for pod in pods:
        meta = pod["metadata"]
        output = meta.get("annotations", {}).get(names.OUTPUT_ANNOTATION)
        foreign = meta["labels"][names.JOB_LABEL] != job.uid
        if output and foreign and overlap(output, job.output) and not has_stopped(pod):
            message = f"waiting for pod {meta['name']} of an earlier job, which writes {output}"
            return Cause(Reason.OUTPUT_BUSY, message)
    return None
