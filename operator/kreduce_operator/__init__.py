"""The coordinator: who runs which task, on a cluster or on one machine."""
