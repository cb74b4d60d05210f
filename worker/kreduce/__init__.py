"""The job API: everything that job code may use.

Every part of kreduce imports this module, so it and the two behind it import next to nothing.
"""

from kreduce.api.graph import Input, Output, Repeat, Step, TableStep, to
from kreduce.api.task_state import count, counters, params, side

__all__ = [
    "Input",
    "Output",
    "Repeat",
    "Step",
    "TableStep",
    "count",
    "counters",
    "params",
    "side",
    "to",
]
