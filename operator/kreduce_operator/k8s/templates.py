"""Merges pod templates. Kubernetes' own strategic merge would drop tolerations and affinities."""

from typing import Any

from kreduce_operator.k8s.names import CONTAINER, Manifest

# Lists whose items are matched by a field. Other lists are joined.
_ITEM_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "volumes": "name",
    "volumeMounts": "mountPath",
    "env": "name",
    "topologySpreadConstraints": "topologyKey",
}
_REPLACED = {"command", "args"}


def merge(base: Manifest, over: Manifest) -> Manifest:
    """Returns `over` laid on `base`; neither is changed. A null removes a field."""
    merged = base | {key: _merge_field(key, base.get(key), value) for key, value in over.items()}
    return {key: value for key, value in merged.items() if value is not None}


def _merge_field(field: str, base: Any, over: Any) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return merge(base, over)
    if not (isinstance(base, list) and isinstance(over, list)) or field in _REPLACED:
        return over
    if not (key := _ITEM_KEYS.get(field)):
        return base + [item for item in over if item not in base]
    items = {item.get(key): item for item in base}
    for item in over:
        # A variable or a volume has one source, so only containers are merged field by field.
        same = items.get(item.get(key)) if field.lower().endswith("containers") else None
        items[item.get(key)] = merge(same, item) if same else item
    return list(items.values())


def worker_container(pod: Manifest) -> Manifest:
    containers = pod.get("spec", {}).get("containers", [])
    return next((each for each in containers if each.get("name") == CONTAINER), {})
