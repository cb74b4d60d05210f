"""The `kreduce` command."""
