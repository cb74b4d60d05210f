"""The output folder: what may lie there, where new parts wait, and how they replace the old."""
