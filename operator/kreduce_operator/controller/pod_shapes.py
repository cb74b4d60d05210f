"""What a pod of each shape has: its resources and its task processes. Pure functions."""

import math
from decimal import Decimal
from typing import NamedTuple

from kubernetes.utils.quantity import parse_quantity

from kreduce.model.quantity import parse_size
from kreduce.model.shapes import GPU, Shape, WorkerShape, gpus_of, resources_over
from kreduce.model.spec import Spec, StepSpec
from kreduce_operator.k8s.names import SHAPE_ANNOTATION, Manifest
from kreduce_operator.k8s.templates import merge, worker_container

DEFAULT_GROWTH = 4  # times its worker's memory: the most that a task gets without maxMemory


class PodShape(NamedTuple):
    resources: Manifest
    worker: WorkerShape


def pod_shape(shape: Shape, step: StepSpec, spec: Spec, of_job: Manifest) -> PodShape:
    """`step` holds the settings of the shape's step, and `of_job` the job's own resources."""
    resources = resources_over(of_job, step.resources or {})
    resources = resources_over(resources, template_resources(step.template or {}))
    requests, limits = resources.get("requests", {}), resources.get("limits", {})
    gpus = gpus_of(StepSpec(resources=resources)) if gpus_of(step) else 0
    processes = step.processes or gpus or spec.processes
    if not processes and requests.get("cpu") and "cpu" not in limits:
        # With no limit, the worker would take all of the node's CPUs for its own.
        processes = max(1, math.floor(_parse(requests["cpu"])))
    usual = int(_parse(limits.get("memory", 0)))
    most = parse_size(spec.max_memory) if spec.max_memory else DEFAULT_GROWTH * usual
    memory = min(usual << shape.doublings, most)
    if shape.doublings and usual:
        # Its one task is known to need the memory, so all of it is reserved.
        amounts = {"memory": f"{memory >> 20}Mi" if memory % (1 << 20) == 0 else str(memory)}
        if gpus and processes:
            gpus = math.ceil(gpus / processes)
            amounts[GPU] = str(gpus)
        resources, processes = merge(resources, {"requests": amounts, "limits": amounts}), 1
    return PodShape(resources, WorkerShape(*shape, 0 < memory < most, processes, gpus))


def template_resources(template: Manifest) -> Manifest:
    return worker_container(template).get("resources") or {}


def shape_annotation(shape: Shape) -> Manifest:
    return {SHAPE_ANNOTATION: f"{shape.step}/{shape.doublings}"}


def shape_of(pod: Manifest) -> Shape:
    text: str = pod["metadata"].get("annotations", {}).get(SHAPE_ANNOTATION, "")
    step, _, doublings = text.rpartition("/")
    return Shape(step, int(doublings) if doublings.isdecimal() else 0)


def _parse(amount: object) -> Decimal:
    return parse_quantity(amount)  # type: ignore[no-untyped-call,no-any-return]
