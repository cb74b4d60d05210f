"""What `--profile` divides a task's time into.

A module or a package says what it does with a variable `ACTIVITY`. Time in any other module belongs
to whoever called it.
"""

from enum import StrEnum, auto


class Activity(StrEnum):
    READING = auto()
    JOB_CODE = auto()
    SHUFFLE = auto()
    WRITING = auto()
    OTHER = auto()
    PASSING_ON = auto()  # to the task's outlets, so it is reported as WRITING or as SHUFFLE


PROFILE_PARTS = [each.value for each in Activity if each is not Activity.PASSING_ON]
