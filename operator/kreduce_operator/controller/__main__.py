"""The operator's process: kopf's watches, the gRPC service, probes, metrics and the page."""

import asyncio
import base64
import itertools
import logging
import os
import ssl
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

import grpc
import kopf
import msgspec
from aiohttp import web
from kubernetes.config.incluster_config import SERVICE_TOKEN_FILENAME
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from kreduce_operator.controller import metrics
from kreduce_operator.controller.config import Config
from kreduce_operator.controller.controller import Controller
from kreduce_operator.controller.leadership import Leadership
from kreduce_operator.controller.mirror import Mirror
from kreduce_operator.coordinator.certificates import make_certificate
from kreduce_operator.coordinator.service import make_server
from kreduce_operator.k8s import names
from kreduce_operator.k8s.api import Api, ApiError
from kreduce_operator.k8s.credentials import Credentials, load_credentials
from kreduce_operator.page.server import serve_page

T = TypeVar("T")
# Until the Service has turned to the standby. While this pod exists, a worker's call is refused at
# once and made again. After that it would get no answer, and wait for its timeout.
LINGER_SECONDS = 2
log = logging.getLogger("kreduce_operator.controller")


async def insist(action: Callable[[], Awaitable[T]]) -> T:
    """Retries until it works: at the start the API server, the CRD or a Role may be missing."""
    while True:
        try:
            return await action()
        except ApiError as error:
            log.warning("cannot start yet: %s", error)
            await asyncio.sleep(1)


async def load_certificate(api: Api, config: Config) -> tuple[bytes, bytes]:
    """Running workers trust one certificate, so it lies in a Secret that Helm does not own."""
    fields = ("tls.key", "tls.crt")
    fresh = {field: pem.decode() for field, pem in zip(fields, make_certificate(), strict=True)}
    wanted = {
        "metadata": {"name": f"{config.name}-tls"},
        "type": "kubernetes.io/tls",
        "stringData": fresh,
    }
    secret = await api.ensure("secrets", config.namespace, wanted)
    key, certificate = (base64.b64decode(secret["data"][field]) for field in fields)
    return key, certificate


def watch(mirror: Mirror, *resource: str) -> None:
    """Feeds a mirror. With `on.event` alone, kopf writes no finalizer, annotation or patch."""

    async def reflect(event: kopf.RawEvent, **_: Any) -> None:
        (mirror.remove if event["type"] == "DELETED" else mirror.put)(dict(event["object"]))

    kopf.on.event(*resource, id=resource[-1])(reflect)


def kopf_connection(credentials: Credentials, token: str) -> kopf.ConnectionInfo:
    class Connection(kopf.ConnectionInfo):
        def as_ssl_context(self) -> ssl.SSLContext:
            return credentials.tls

    return Connection(server=credentials.configuration.host, token=token)


def kopf_settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True  # it needs rights on the whole cluster
    settings.watching.label_selectors["v1", "pods"] = names.JOB_LABEL
    settings.watching.server_timeout = 20
    settings.watching.client_timeout = 25  # ends a watch that has gone silent
    settings.watching.connect_timeout = 5
    settings.networking.request_timeout = 30
    settings.networking.error_backoffs = itertools.repeat(1)  # kopf exits when these run out
    return settings


async def serve_http(started: list[Controller]) -> web.AppRunner:
    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def ready(_: web.Request) -> web.Response:
        return web.Response(status=200 if started else 503)

    async def measure(_: web.Request) -> web.Response:
        for controller in started:
            controller.measure()
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes(
        [web.get("/healthz", alive), web.get("/readyz", ready), web.get("/metrics", measure)]
    )
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, port=names.HTTP_PORT).start()
    return runner


async def operate(api: Api, config: Config) -> None:
    started: list[Controller] = []
    http = await serve_http(started)
    key, certificate = await insist(lambda: load_certificate(api, config))
    controller = Controller(api, config, certificate.decode())
    await insist(controller.cluster.relist)
    watch(controller.cluster.jobs, names.GROUP, "v1", names.JOBS)
    watch(controller.cluster.pods, "v1", "pods")

    server = make_server(controller.authenticate, controller.find_deleted)
    credentials = grpc.ssl_server_credentials([(key, certificate)])
    server.add_secure_port(f"[::]:{names.GRPC_PORT}", credentials)
    await server.start()
    started.append(controller)

    async def lead() -> None:
        leadership = Leadership(api, config, os.environ.get("KREDUCE_POD", ""))
        if config.operator_selector:
            log.info("standing by")
            await leadership.win()
        controller.lead()
        log.info("serving workers at %s", config.address)
        if config.operator_selector:
            await leadership.keep()

    @kopf.on.cleanup()
    async def stop(**_: Any) -> None:
        for chore in chores:
            chore.cancel()
        controller.stop()
        await server.stop(None)
        await http.cleanup()
        if config.operator_selector:
            await asyncio.sleep(LINGER_SECONDS)

    # If a watch or a chore dies, or another pod leads, the process ends. The status has all state.
    async with serve_page(controller.for_page), asyncio.TaskGroup() as group:
        chores = [group.create_task(each) for each in (controller.keep_house(), lead())]
        await kopf.operator(
            settings=kopf_settings(),
            standalone=True,
            clusterwide=not config.namespaces,
            namespaces=config.namespaces,
        )


async def main() -> None:
    config = msgspec.json.decode(os.environ["KREDUCE_CONFIG"], type=Config)
    kopf.configure(
        log_format=kopf.LogFormat.JSON if config.log_format == "json" else kopf.LogFormat.FULL
    )
    logging.getLogger("kopf.objects").setLevel(logging.WARNING)  # or a line for each watch event
    credentials = load_credentials(None, None)

    @kopf.on.login()
    def log_in(**_: Any) -> kopf.ConnectionInfo:
        """kopf calls this again when the token has expired."""
        return kopf_connection(credentials, Path(SERVICE_TOKEN_FILENAME).read_text().strip())

    api = Api(credentials, note=metrics.count_request)
    try:
        await operate(api, config)
    finally:
        await api.close()


if __name__ == "__main__":
    asyncio.run(main())
