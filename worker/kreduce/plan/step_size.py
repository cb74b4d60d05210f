"""How many task processes a step will have, and with how much memory. The plan cuts by these."""

from typing import NamedTuple

from kreduce.model.shapes import cpus_of, gpus_of, memory_of, step_settings
from kreduce.model.spec import Spec
from kreduce.program.model import Step


class StepSize(NamedTuple):
    capacity: int  # task processes at once
    memory: int  # of each


def size_of(step: Step, spec: Spec, job: StepSize) -> StepSize:
    """An estimate, since no worker of the step exists yet. `job` is that of the job's own."""
    own = step_settings(step.name, step.asks, spec)
    usual = max(1, job.capacity // spec.workers)
    processes = own.processes or gpus_of(own) or spec.processes or cpus_of(own) or usual
    if not own.workers and processes == usual:
        capacity = job.capacity
    else:
        capacity = (own.workers or spec.workers) * processes
    return StepSize(capacity, (memory_of(own) or job.memory * usual) // processes)
