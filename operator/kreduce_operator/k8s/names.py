"""The names by which kreduce's objects find each other."""

from typing import Any

# A Kubernetes object, or a part of one, as JSON.
Manifest = dict[str, Any]

GROUP = "kreduce.dev"
API_VERSION = f"{GROUP}/v1"
KIND = "MapReduceJob"
JOBS = "mapreducejobs"

JOB_LABEL = f"{GROUP}/job-uid"
JOB_NAME_LABEL = f"{GROUP}/job-name"
CLAIM_LABEL = f"{GROUP}/claim"
LEADER_LABEL = f"{GROUP}/leader"
OUTPUT_ANNOTATION = f"{GROUP}/output"
CODE_ANNOTATION = f"{GROUP}/code-file"  # on a job: the name that tracebacks give `spec.code`
CANCEL_ANNOTATION = f"{GROUP}/cancel"  # on a job: "true" ends it
CACHE_ANNOTATION = f"{GROUP}/cache"
SHAPE_ANNOTATION = f"{GROUP}/shape"  # on a pod: STEP/DOUBLINGS

CONTAINER = "worker"
VOLUME_PATH = "/data"
FILES_PATH = "/var/run/kreduce/files"
GRPC_PORT = 7070
HTTP_PORT = 8080
