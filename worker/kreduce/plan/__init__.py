"""From a job and its input to stages and splits, and the file that tells every task its work."""
