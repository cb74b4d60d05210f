"""From an input's paths to its splits, and from a split to its records."""
