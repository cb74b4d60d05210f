"""A job after its verdict: how long its clean-up may take, and when the job is deleted."""

from kreduce_operator.controller import diagnosis, status
from kreduce_operator.controller.cluster import Cluster
from kreduce_operator.controller.mirror import job_key
from kreduce_operator.controller.pod_calls import delete_pods
from kreduce_operator.k8s import names
from kreduce_operator.k8s.names import Manifest

CLEAN_UP_START_SECONDS = 30
CLEAN_UP_SECONDS = 300


def is_over(cluster: Cluster, job: Manifest, facts: status.ClusterFacts) -> bool:
    """Whether the job has ended, and its clean-up is done or has had its time."""
    if not facts.completion_time:
        return False
    waited = status.seconds_since(facts.completion_time)
    running = any(map(diagnosis.is_running, cluster.pods.of_job(job_key(job))))
    if waited > (CLEAN_UP_SECONDS if running else CLEAN_UP_START_SECONDS):
        return True
    saved = status.read_progress(job)
    return not saved or saved.checkpoint.cleaned


async def retire(cluster: Cluster, job: Manifest, facts: status.ClusterFacts) -> float | None:
    """Deletes its pods, and at its TTL the job. Returns the seconds until then, if it has one."""
    pods = cluster.pods.of_job(job_key(job))
    await delete_pods(
        cluster, [(p, False) for p in pods if "deletionTimestamp" not in p["metadata"]]
    )
    ttl = job["spec"].get("ttlSecondsAfterFinished")
    if ttl is None or not facts.completion_time:
        return None
    if (left := ttl - status.seconds_since(facts.completion_time)) > 0:
        return float(left)
    await cluster.api.delete(names.JOBS, job)
    return None
