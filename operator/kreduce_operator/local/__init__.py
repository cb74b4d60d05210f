"""The platform of `kreduce run`: workers are processes, and nothing needs saving."""
