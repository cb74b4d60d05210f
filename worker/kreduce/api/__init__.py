"""All that job code imports. `kreduce` itself only re-exports it."""
