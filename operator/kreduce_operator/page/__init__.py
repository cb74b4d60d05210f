"""A read-only picture of jobs: live from the operator, or a file after a local run."""

PORT = 8081  # on the operator's loopback, so that only a port-forward reaches it
