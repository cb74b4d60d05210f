"""Finished tasks outlive their job, and a later job reuses those that nothing has changed for.

A result is reused if two things hold:

- Its task's digest is the wanted one. That covers the stage's code and settings (`recipes`), and
  the splits or earlier results that the task read (`digests`).
- All else that its process had read is unchanged (`observations`, `facts`).

The rest of kreduce calls `job_cache.JobCache` alone. docs/cache.md has the folder's layout.
"""
