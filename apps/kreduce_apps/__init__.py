"""Bundled jobs, which are also the examples."""
