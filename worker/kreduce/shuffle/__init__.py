"""How pairs get from task to task: the intermediate file, and sorting in bounded memory."""

from kreduce.model.activity import Activity

ACTIVITY = Activity.SHUFFLE
