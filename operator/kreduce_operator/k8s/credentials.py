"""Finds the cluster, the user and the namespace as kubectl does."""

import os
import ssl
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies

import yaml
from kubernetes.client import Configuration
from kubernetes.client.rest import should_bypass_proxies
from kubernetes.config import ConfigException, incluster_config, kube_config

_LOOPBACK = "localhost,127.0.0.0/8,::1"


class CredentialsError(Exception):
    """There is no cluster to talk to. The message says what to set."""


class Credentials(NamedTuple):
    configuration: Configuration
    namespace: str
    impersonation: list[tuple[str, str]]
    tls: ssl.SSLContext

    def headers(self) -> list[tuple[str, str]]:
        """Asked for at each request, since tokens expire."""
        token = self.configuration.get_api_key_with_prefix("BearerToken")
        return self.impersonation + ([("Authorization", token.strip())] if token else [])

    @property
    def proxy(self) -> str | None:
        """The kubeconfig's, whatever the server. Or else the variables', but not for loopback."""
        host, variables = self.configuration.host, getproxies()
        is_spared = should_bypass_proxies(host, f"{_LOOPBACK},{variables.get('no', '')}")
        proxy = self.configuration.proxy or (not is_spared and variables.get(urlsplit(host).scheme))
        return (proxy if "://" in proxy else f"http://{proxy}") if proxy else None


def load_credentials(kubeconfig: str | None, context: str | None) -> Credentials:
    paths = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    configuration = Configuration(proxy="")  # or it would take one from the variables
    try:
        files: Any = kube_config.KubeConfigMerger(paths)  # type: ignore[no-untyped-call]
        if files.config is not None:
            namespace, impersonation = _from_files(files, context, configuration)
        elif incluster_config.SERVICE_HOST_ENV_NAME in os.environ and not (kubeconfig or context):
            incluster_config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
            account = Path(incluster_config.SERVICE_TOKEN_FILENAME).parent
            namespace, impersonation = (account / "namespace").read_text().strip(), []
        else:
            raise CredentialsError(
                f"there is no kubeconfig at {paths}: set KUBECONFIG or give --kubeconfig."
                " `kreduce run` needs no cluster"
            )
        return Credentials(configuration, namespace, impersonation, tls_for(configuration))
    except (ConfigException, OSError, yaml.YAMLError, TypeError, ValueError) as error:
        raise CredentialsError(f"cannot use the kubeconfig {paths}: {error}") from error


def _from_files(
    files: Any, context: str | None, configuration: Configuration
) -> tuple[str, list[tuple[str, str]]]:
    # Of several files the library takes the last one's context, and kubectl the first one's.
    currents = (each.get("current-context") for each in files.config_files.values())
    context = context or next(filter(None, currents), None)
    known = [each["name"] for each in files.config.value["contexts"]]
    if context not in known:
        problem = f"has no context {context}" if context else "has no current context"
        raise CredentialsError(
            f"the kubeconfig {problem}: give --context, one of: {', '.join(known)}"
        )
    loader: Any = kube_config.KubeConfigLoader(  # type: ignore[no-untyped-call]
        files.config, context, config_base_path=None, config_persister=files.save_changes
    )
    loader.load_and_set(configuration)
    chosen = loader.current_context["context"]
    # The library ignores `as`, and would act with the wider rights of the real user.
    users = (each.value for each in files.config.value["users"])
    user = next(
        (each.get("user") or {} for each in users if each["name"] == chosen.get("user")), {}
    )
    impersonation = [("Impersonate-User", user["as"])] if user.get("as") else []
    impersonation += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    return chosen.get("namespace") or "default", impersonation


def tls_for(configuration: Configuration) -> ssl.SSLContext:
    """From 3.13 on, Python refuses a CA with no key identifier, as older EKS and MicroK8s clusters
    have. kubectl takes those, so this turns off that one check, and verifies all else.
    """
    tls = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not configuration.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if configuration.cert_file:
        tls.load_cert_chain(configuration.cert_file, configuration.key_file)
    return tls
