"""A job's code: how it is loaded, the graph that it describes, and what its errors become."""
