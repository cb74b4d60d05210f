"""Whether any node could take a pod if that node were empty. Pure functions.

Before 1.34 the scheduler has the same words for a pod that waits for room and for one that is
larger than every node, so this compares the figures.
"""

from collections import Counter
from collections.abc import Iterable
from decimal import Decimal

from kubernetes.utils.quantity import parse_quantity

from kreduce_operator.k8s.names import Manifest


def fits_some(pod: Manifest, nodes: Iterable[Manifest]) -> bool:
    wanted = _requests(pod["spec"])
    return any(
        all(amount <= room[name] for name, amount in wanted.items())
        for node in nodes
        if _admits(node, pod["spec"]) and (room := _amounts(node["status"].get("allocatable")))
    )


def _amounts(resources: Manifest | None) -> Counter[str]:
    """Each resource's amount in thousandths, the finest that Kubernetes counts."""
    found: Counter[str] = Counter()
    for name, text in (resources or {}).items():
        amount: Decimal = parse_quantity(text)  # type: ignore[no-untyped-call]
        found[name] = int(amount * 1000)
    return found


def _requests(spec: Manifest) -> Counter[str]:
    """Containers and sidecars run together. Each other init container runs alone."""
    together, alone = Counter[str](), Counter[str]()
    for field in ("containers", "initContainers"):
        for container in spec.get(field, []):
            own = _amounts(container.get("resources", {}).get("requests"))
            if field == "containers" or container.get("restartPolicy") == "Always":
                together += own
            else:
                alone |= own
    return (together | alone) + _amounts(spec.get("overhead"))


def _admits(node: Manifest, spec: Manifest) -> bool:
    labels = node["metadata"].get("labels", {})
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {})
    return (
        spec.get("nodeSelector", {}).items() <= labels.items()
        and any(
            all(_holds(each, labels) for each in term.get("matchExpressions", []))
            for term in required.get("nodeSelectorTerms", [{}])
        )
        and all(
            any(_tolerates(each, taint) for each in spec.get("tolerations", []))
            for taint in node["spec"].get("taints", [])
            # Kubernetes' own taints mark a state that passes, such as a cordon.
            if taint["effect"] != "PreferNoSchedule"
            and not taint["key"].startswith("node.kubernetes.io/")
        )
    )


def _holds(expression: Manifest, labels: Manifest) -> bool:
    key, values = expression["key"], expression.get("values", [])
    answers = {"In": labels.get(key) in values, "NotIn": labels.get(key) not in values}
    answers |= {"Exists": key in labels, "DoesNotExist": key not in labels}
    return answers.get(expression["operator"], True)  # in doubt, the job waits


def _tolerates(toleration: Manifest, taint: Manifest) -> bool:
    return all(
        toleration.get(field) in (None, "", taint[field]) for field in ("key", "effect")
    ) and (
        toleration.get("operator") == "Exists"
        or toleration.get("value", "") == taint.get("value", "")
    )
