"""The tasks of a TableStep. Only jobs with tables import these, and so load pyarrow."""
