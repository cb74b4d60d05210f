"""How pairs get from task to task: the intermediate file, and sorting in bounded memory."""
