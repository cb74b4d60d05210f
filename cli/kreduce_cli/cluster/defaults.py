"""The chart's settings. It publishes them, since few users may read the operator's Deployment."""

import msgspec

from kreduce_cli.cluster.api import Api, ApiError
from kreduce_cli.errors import CommandError
from kreduce_operator.kube.config import Config

DEFAULTS = "kreduce-defaults"


def read_defaults(api: Api) -> Config:
    """A release that is confined to some namespaces publishes them in each of those."""
    for namespace in (api.namespace, "kube-public"):
        try:
            found = api.call("GET", api.path("configmaps", DEFAULTS, namespace))
        except ApiError as error:
            if error.code not in (403, 404):  # without the ConfigMap, there is no right to read it
                raise
        else:
            return msgspec.json.decode(found["data"]["config"], type=Config)
    raise CommandError(
        f"no kreduce serves the namespace {api.namespace} (the ConfigMap {DEFAULTS} is neither"
        " there nor in kube-public): install the chart, or choose another namespace with -n"
    )
