"""Prometheus metrics. No label names a job, a pod or a namespace, so their number is bounded."""

from prometheus_client import Counter, Gauge, Histogram

JOBS = Gauge("kreduce_jobs", "Jobs, by phase.", ["phase"])
STALLED = Gauge("kreduce_jobs_stalled", "Stalled jobs, by reason.", ["reason"])
PODS = Gauge("kreduce_worker_pods", "Worker pods.")
FINISHED = Counter("kreduce_jobs_finished", "Jobs that ended, by reason.", ["reason"])
ATTEMPTS = Counter("kreduce_attempts", "Attempts that ended, by outcome.", ["outcome"])
LOST = Counter("kreduce_workers_lost", "Workers that ended before their job.", ["reason"])
REFUSED = Counter("kreduce_calls_refused", "gRPC calls whose token was not a worker's.")
API_REQUESTS = Counter("kreduce_api_requests", "Requests to the API server.", ["method", "code"])
STATUS_WRITES = Histogram("kreduce_status_write_seconds", "The time that saving a status takes.")


def count_request(method: str, status: int) -> None:
    API_REQUESTS.labels(method, status or "none").inc()
