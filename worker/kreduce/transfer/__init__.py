"""Moves files between the `kreduce` command and a helper pod, over one stream of messages."""
