"""What a task does: it reads, applies job code, and writes. `runner.py` is the way in."""
