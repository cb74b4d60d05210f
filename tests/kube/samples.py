"""A job, its pods and its claim, as the API server would give them."""

import msgspec
from kubernetes.client import Configuration

from kreduce.model.spec import Spec
from kreduce_operator.controller import pods
from kreduce_operator.controller.config import Config
from kreduce_operator.k8s.api import Api
from kreduce_operator.k8s.credentials import Credentials, tls_for

DEFAULTS = {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
CONFIG = Config(name="kreduce", namespace="system", image="kreduce:dev", resources=DEFAULTS)


def spec(**fields):
    least = {"app": "wordcount", "input": {"paths": ["in"]}, "output": {"path": "out"}}
    return msgspec.convert(least | fields, Spec)


def claim(mode="ReadWriteOnce"):
    return {"metadata": {"name": "kreduce-data"}, "spec": {"accessModes": [mode]}}


def pod(fields=None, *, name="count", config=CONFIG, **options):
    job = {"metadata": {"name": name, "namespace": "team", "uid": "uid-1"}}
    options = {"suffix": "abcdef", "certificate": "PEM", "claim": claim()} | options
    return pods.worker_pod(job, spec(**fields or {}), config, **options)


def template(volumes=(), **container):
    return {"spec": {"containers": [{"name": "worker", **container}], "volumes": list(volumes)}}


def credentials_for(host, **fields):
    configuration = Configuration(host, proxy="", **fields)
    return Credentials(configuration, "default", [], tls_for(configuration))


async def call_once(credentials):
    api = Api(credentials)
    try:
        return await api.call("GET", "/api")
    finally:
        await api.close()
