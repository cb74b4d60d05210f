"""What runs inside a task process: one task at a time, from files to files."""
