"""The client's line to a cluster: the operator's Api made blocking, and streams into pods.

An event loop in a thread of its own serves both, so callers stay sequential, also in a notebook.
"""

import asyncio
import os
import socket
import threading
from collections.abc import Callable, Coroutine
from contextlib import closing, suppress
from functools import cached_property
from typing import Any, Self, TypeVar

import aiohttp
import msgspec

from kreduce_client.errors import KreduceError, UsageError
from kreduce_client.options import Options
from kreduce_operator.controller.config import Config
from kreduce_operator.controller.pods import config_for
from kreduce_operator.k8s import api
from kreduce_operator.k8s.credentials import Credentials, CredentialsError, load_credentials
from kreduce_operator.k8s.names import Manifest

TIMEOUT = 30
DEFAULTS = "kreduce-defaults"
_ROLE = "docs/command.md has the Role that kreduce needs"
_Result = TypeVar("_Result")
# Gets a frame's channel and content. Returns what to pass on to the socket.
Demultiplexer = Callable[[int, bytes], bytes]


class ClusterError(api.ApiError, KreduceError):
    """An ApiError in words for the user."""

    @property
    def is_passing(self) -> bool:
        return self.status in (0, 429) or self.status >= 500


class Session:
    def __init__(self, options: Options) -> None:
        kubeconfig = os.fspath(options.get("kubeconfig") or "")
        try:
            credentials = load_credentials(kubeconfig, options.get("context"))
        except CredentialsError as error:
            raise UsageError(str(error)) from error
        self.namespace: str = options.get("namespace") or credentials.namespace
        self._loop = asyncio.new_event_loop()
        self._streams: set[asyncio.Task[None]] = set()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._api = asyncio.run_coroutine_threadsafe(_open(credentials), self._loop).result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def path(self, plural: str, name: str = "", namespace: str = "") -> str:
        return api.path(plural, namespace or self.namespace, name)

    def call(self, method: str, path: str, body: Manifest | None = None, **query: str) -> Manifest:
        return self._run(self._api.call(method, path, body, **query), path)

    def find(self, path: str) -> Manifest | None:
        with api.ignoring(404):
            return self.call("GET", path)
        return None

    @cached_property
    def chart(self) -> Config:
        """The chart's settings. It publishes them, since few users may read its Deployment."""
        config = self._published_config()
        with api.ignoring(403, 404):  # only OpenShift needs the namespace, and lets users read it
            return config_for(self.call("GET", api.path("namespaces", name=self.namespace)), config)
        return config

    def _published_config(self) -> Config:
        """A release that is confined to some namespaces publishes its settings in each of those."""
        for namespace in (self.namespace, "kube-public"):
            with api.ignoring(403, 404):  # without the ConfigMap, there is no right to read it
                found = self.call("GET", self.path("configmaps", DEFAULTS, namespace))
                return msgspec.json.decode(found["data"]["config"], type=Config)
        raise KreduceError(
            f"no kreduce serves the namespace {self.namespace} (the ConfigMap {DEFAULTS} is neither"
            " there nor in kube-public): install the chart, or choose another namespace with -n"
        )

    def bridge(
        self,
        path: str,
        query: list[tuple[str, str]],
        end: socket.socket,
        demultiplex: Demultiplexer,
    ) -> None:
        """Joins a socket to a pod's `exec` or `portforward`, until either closes."""
        try:
            self._run(self._bridge(path, query, end, demultiplex))
        except BaseException:
            end.close()
            raise

    def stream_lines(self, path: str, query: dict[str, str], take: Callable[[bytes], None]) -> None:
        """Returns once the answer has begun. `take` then gets its lines, in another thread."""
        self._run(self._stream_lines(path, query, take))

    def _run(self, work: Coroutine[Any, Any, _Result], path: str = "") -> _Result:
        try:
            with self._api.reaching():
                return asyncio.run_coroutine_threadsafe(work, self._loop).result()
        except api.ApiError as error:
            code, message, cluster = error.status, str(error), f"the cluster at {self._api.host}"
            if code == 404 and path.startswith("/apis/") and not error.answer.get("details"):
                raise KreduceError(f"{cluster} has no kreduce: install its chart") from None
            if code == 401:
                message = f"{cluster} does not accept your credentials: log in again"
            if code == 403 and " cannot " in message:
                message = f"{message.rpartition(' is forbidden: ')[2]}: {_ROLE}"
            raise ClusterError(code, message) from None

    async def _close(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await self._api.close()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _stream_lines(
        self, path: str, query: dict[str, str], take: Callable[[bytes], None]
    ) -> None:
        async def pass_on() -> None:
            rest = b""
            with suppress(aiohttp.ClientError), closing(reply):
                async for data in reply.content.iter_any():
                    *lines, rest = (rest + data).split(b"\n")
                    for line in lines:
                        take(line + b"\n")

        endless = aiohttp.ClientTimeout(connect=10)
        asking = self._api.session.get(
            self._api.host + path, params=query, timeout=endless, **self._api.options()
        )
        reply = await asyncio.wait_for(asking, TIMEOUT)
        if not reply.ok:
            self._api.read_answer(reply.status, await reply.read())
        self._keep_running(pass_on())

    def _keep_running(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._streams.add(task)  # the loop holds its tasks only weakly
        task.add_done_callback(self._streams.discard)

    async def _bridge(
        self,
        path: str,
        query: list[tuple[str, str]],
        end: socket.socket,
        demultiplex: Demultiplexer,
    ) -> None:
        try:
            stream = await self._api.session.ws_connect(
                self._api.host + path,
                params=query,
                protocols=["v4.channel.k8s.io"],
                **self._api.options(),
            )
        except aiohttp.WSServerHandshakeError as error:
            *_, namespace, _, pod, action = path.split("/")
            message = f"pod {pod} refused {action}, with HTTP status {error.status}"
            if error.status == 403:
                message = f"you cannot get and create pods/{action} in {namespace}"
            raise api.ApiError(error.status, message) from error
        self._keep_running(_pump(stream, end, demultiplex))


async def _open(credentials: Credentials) -> api.Api:
    return api.Api(credentials, TIMEOUT)


async def _pump(
    stream: aiohttp.ClientWebSocketResponse, end: socket.socket, demultiplex: Demultiplexer
) -> None:
    """Copies both ways, at the slower end's pace. Each frame starts with its channel's number."""
    reader, writer = await asyncio.open_connection(sock=end, limit=1 << 20)

    async def upward() -> None:
        with suppress(OSError, aiohttp.ClientError):
            while data := await reader.read(1 << 20):
                await stream.send_bytes(b"\0" + data)
            await stream.close()

    sending = asyncio.create_task(upward())
    try:
        with suppress(OSError):
            async for frame in stream:
                if frame.type is aiohttp.WSMsgType.BINARY and frame.data:
                    writer.write(demultiplex(frame.data[0], frame.data[1:]))
                    await writer.drain()
    finally:
        writer.close()
        sending.cancel()
        await stream.close()
