"""Which of a job's functions a stage can reach, so that an edit to another does not redo it."""
