"""Checks what an expensive step asks for, in its code and in `spec.steps`."""

from collections.abc import Mapping
from typing import Any

import msgspec

from kreduce.api import graph
from kreduce.model.quantity import parse_size
from kreduce.model.rate import parse_rate
from kreduce.model.shapes import GPU
from kreduce.model.spec import Spec, StepSpec
from kreduce.program.model import Program, Step, invalid_job

_MOST_RETRIES = 100


def read_settings(given: graph.Step | graph.TableStep, step: Step) -> None:
    start = f"{step.described}: " if step.described else ""
    if type(given.retries) is not int or not 0 <= given.retries <= _MOST_RETRIES:
        problem = f"retries must be a whole number from 0 to {_MOST_RETRIES}"
        raise invalid_job(f"{start}{problem}, not {given.retries!r:.80}")
    fields = {
        name: getattr(given, name) for name in ("workers", "processes", "concurrency", "rate")
    }
    try:
        if given.rate is not None:
            parse_rate(given.rate)
        fields["resources"] = None if given.resources is None else _as_in_a_pod(given.resources)
        step.asks, step.retries = msgspec.convert(fields, StepSpec), given.retries
    except ValueError as error:
        raise invalid_job(f"{start}{error}".replace("$.", "")) from None
    _check_has_mapper(step, step.asks, start)


def check_spec_of_steps(spec: Spec, program: Program) -> None:
    steps = {step.name: step for step in program.steps}
    for name, given in spec.steps.items():
        if name not in steps:
            names = ", ".join(map(repr, steps))
            raise invalid_job(f"spec.steps names {name!r:.80}, but the steps are named {names}")
        _check_has_mapper(steps[name], given, f"spec.steps.{name}: ")


def _check_has_mapper(step: Step, asks: StepSpec, start: str) -> None:
    given = {"concurrency": asks.concurrency, "rate": asks.rate, "retries": step.retries}
    for name in () if any(step.mappers) else filter(given.get, given):
        has = "`map_task`, which makes its own calls" if step.map_task else "none"
        raise invalid_job(
            f"{start}`{name}` is for the calls of a mapper, and the step has {has}: give it a"
            f" `mapper`, or leave `{name}` out"
        )


def _as_in_a_pod(resources: object) -> dict[str, Any]:
    """Raises ValueError."""
    if not isinstance(resources, Mapping) or not set(resources) <= {"cpu", "memory", "gpu"}:
        raise ValueError(f"`resources` is a dict of cpu, memory and gpu, not {resources!r:.80}")
    amounts = {name: str(amount) for name, amount in resources.items()}
    if "memory" in amounts:
        parse_size(amounts["memory"])
    cpu = amounts.get("cpu", "1").removesuffix("m")
    if not (cpu.replace(".", "", 1).isdecimal() and float(cpu)):
        raise ValueError(f"{amounts['cpu']!r:.80} is no number of CPUs: write one like 2 or '500m'")
    if "gpu" in amounts:
        if not amounts["gpu"].isdecimal():
            raise ValueError(f"gpu must be a whole number, not {resources['gpu']!r:.80}")
        amounts[GPU] = amounts.pop("gpu")
    return {"requests": amounts, "limits": dict(amounts)}
