"""The worker: a supervisor that talks to the coordinator, and its task processes."""
