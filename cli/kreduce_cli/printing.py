"""Prints JSON for scripts, and objects for `kubectl apply`."""

import json
import re
import sys
from typing import Any

import msgspec

from kreduce_client.errors import say
from kreduce_operator.k8s.names import Manifest

_APPLY_BYTES = 256 << 10  # `kubectl apply` copies an object into an annotation, of at most this


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_objects(objects: list[Manifest], as_json: bool) -> None:
    import yaml

    class Dumper(yaml.SafeDumper):
        pass

    def text(dumper: Dumper, value: str) -> Any:
        # Go's parser takes `y`, `n` and `1e3` for a bool and a number, where Python's does not.
        risky = re.fullmatch(r"[ynYN]|[-+.0-9].*", value) or re.search("[\x85\u2028\u2029]", value)
        style = '"' if risky else "|" if "\n" in value else None
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, style)

    Dumper.add_representer(str, text)
    objects = msgspec.json.decode(msgspec.json.encode(objects))  # dates become strings
    if any(len(msgspec.json.encode(each)) > _APPLY_BYTES * 0.9 for each in objects):
        say("this is too large for a plain `kubectl apply`: add --server-side")
    if as_json:
        print_json({"apiVersion": "v1", "kind": "List", "items": objects})
    else:
        options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "encoding": "utf-8"}
        yaml.dump_all(objects, sys.stdout.buffer, Dumper, **options)
