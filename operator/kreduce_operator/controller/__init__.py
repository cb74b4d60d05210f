"""Reconciles MapReduceJobs: their status, their pods, and why those do not start."""
