"""The chart's settings. It publishes them, since few users may read the operator's Deployment."""

import msgspec

from kreduce_client.cluster.session import ClusterError, Session
from kreduce_client.errors import KreduceError
from kreduce_operator.controller.config import Config
from kreduce_operator.controller.pods import config_for

DEFAULTS = "kreduce-defaults"


def read_defaults(api: Session) -> Config:
    """A release that is confined to some namespaces publishes them in each of those."""
    for namespace in (api.namespace, "kube-public"):
        try:
            found = api.call("GET", api.path("configmaps", DEFAULTS, namespace))
        except ClusterError as error:
            if error.code not in (403, 404):  # without the ConfigMap, there is no right to read it
                raise
        else:
            return _for_namespace(api, msgspec.json.decode(found["data"]["config"], type=Config))
    raise KreduceError(
        f"no kreduce serves the namespace {api.namespace} (the ConfigMap {DEFAULTS} is neither"
        " there nor in kube-public): install the chart, or choose another namespace with -n"
    )


def _for_namespace(api: Session, config: Config) -> Config:
    try:
        return config_for(api.call("GET", f"/api/v1/namespaces/{api.namespace}"), config)
    except ClusterError as error:
        if error.code not in (403, 404):  # only OpenShift needs it, and lets its users read it
            raise
        return config
