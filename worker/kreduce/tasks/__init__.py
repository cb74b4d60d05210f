"""What a task does: it reads, applies job code, and writes. `worker/runner.py` is the way in."""
