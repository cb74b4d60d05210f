"""Shapes of worker: the job's own, a step's own, and either of them with more memory."""

from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from kreduce.model.quantity import parse_size
from kreduce.model.spec import Spec, StepSpec

GPU = "nvidia.com/gpu"
SHAPE_VARIABLE = "KREDUCE_SHAPE"  # holds a WorkerShape, as JSON
Resources = dict[str, Any]  # requests and limits, as in a pod


class Shape(NamedTuple):
    """The name of a kind of worker. Only the platform knows what such a worker has."""

    step: str = ""  # empty for the job's own
    doublings: int = 0  # of its memory


JOB_SHAPE = Shape()


class WorkerShape(Struct, frozen=True, omit_defaults=True):
    """What a platform tells a worker that it starts."""

    step: str = ""
    doublings: int = 0
    can_grow: bool = False  # whether the platform would make one with more memory
    processes: int | None = None
    gpus: int = 0  # to share out among its processes

    @property
    def name(self) -> Shape:
        return Shape(self.step, self.doublings)


def step_settings(step: str, asks: StepSpec, spec: Spec) -> StepSpec:
    """What holds for a step: `spec.steps` over what its code `asks`."""
    if not (given := spec.steps.get(step)):
        return asks
    fields = asdict(asks) | {name: value for name, value in asdict(given).items() if value}
    if asks.resources and given.resources:
        fields["resources"] = resources_over(asks.resources, given.resources)
    return StepSpec(**fields)


def has_own_shape(settings: StepSpec) -> bool:
    return bool(settings.resources or settings.template or settings.processes)


def resources_over(base: Resources, given: Resources) -> Resources:
    """A limit of `base` could be below a given request, so a resource takes both or neither."""
    named = {*given.get("requests", {}), *given.get("limits", {})}
    merged = dict(given)
    for side in ("requests", "limits"):
        rest = {name: amount for name, amount in base.get(side, {}).items() if name not in named}
        if side in base or side in given:
            amounts = rest | given.get(side, {})
            merged[side] = {name: amount for name, amount in amounts.items() if amount is not None}
    return base | merged


def gpus_of(settings: StepSpec) -> int:
    amount = str(_amount(settings, "limits", GPU))
    return int(amount) if amount.isdecimal() else 0


def memory_of(settings: StepSpec) -> int | None:
    with suppress(ValueError):
        return parse_size(_amount(settings, "limits", "memory") or 0)
    return None


def cpus_of(settings: StepSpec) -> int | None:
    """The whole CPUs that a step asks for, and at least one."""
    amount = str(_amount(settings, "limits", "cpu") or _amount(settings, "requests", "cpu"))
    with suppress(ValueError, OverflowError):
        return max(1, int(float(amount.removesuffix("m")) / (1000 if amount[-1] == "m" else 1)))
    return None


def _amount(settings: StepSpec, side: str, resource: str) -> Any:
    amounts = (settings.resources or {}).get(side)
    return amounts.get(resource) if isinstance(amounts, dict) else None
