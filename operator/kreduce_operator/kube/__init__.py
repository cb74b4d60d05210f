"""Runs jobs on Kubernetes: gives each coordinator pods for workers, and the status to save in."""
