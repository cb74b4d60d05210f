"""The API server, in plain JSON: the library's models refuse values that the server takes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import aiohttp
import aiohttp_socks
import msgspec

from kreduce_operator.k8s.credentials import Credentials
from kreduce_operator.k8s.names import API_VERSION, JOBS, Manifest

_RBAC = "rbac.authorization.k8s.io/v1"
_GROUPS = {JOBS: API_VERSION, "cronjobs": "batch/v1", "leases": "coordination.k8s.io/v1"}
_GROUPS |= {"jobs": "batch/v1", "roles": _RBAC, "rolebindings": _RBAC}
_NO_ANSWER = (
    aiohttp.ClientError,
    TimeoutError,
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyTimeoutError,
)


class ApiError(Exception):
    """A refusal, or with `status` 0, no answer."""

    def __init__(self, status: int, message: str, answer: Manifest | None = None) -> None:
        super().__init__(message)
        self.status, self.answer = status, answer or {}


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    """Like `contextlib.suppress`, for the refusals that have one of these statuses."""
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


def path(plural: str, namespace: str | None = None, name: str | None = None) -> str:
    group = f"/apis/{_GROUPS[plural]}" if plural in _GROUPS else "/api/v1"
    parts = [*(("namespaces", namespace) if namespace else ()), plural, name]
    return "/".join([group, *(quote(part, "", errors="replace") for part in parts if part)])


class Api:
    """A client of the API server. It needs a running event loop, and `close()` at the end."""

    def __init__(
        self,
        credentials: Credentials,
        timeout: float = 10,
        note: Callable[[str, int], object] = lambda method, status: None,
    ) -> None:
        """`note` gets the method and status of each call. The status is 0 if none came."""
        self.host = credentials.configuration.host
        self._credentials, self._note = credentials, note
        proxy, tls = credentials.proxy, credentials.tls
        connector: aiohttp.TCPConnector
        if proxy and proxy.startswith("socks5"):
            url, proxy = proxy.replace("socks5h:", "socks5:"), None
            connector = aiohttp_socks.ProxyConnector.from_url(url, rdns=True, ssl=tls, limit=0)
        else:
            connector = aiohttp.TCPConnector(ssl=tls, limit=0)
        limits = aiohttp.ClientTimeout(total=timeout, connect=10)
        self.session = aiohttp.ClientSession(connector=connector, timeout=limits, proxy=proxy)

    async def close(self) -> None:
        await self.session.close()

    def options(self, *headers: tuple[str, str]) -> dict[str, Any]:
        """The keyword arguments that each request of `session` needs."""
        return {
            "headers": [*self._credentials.headers(), *headers],
            "server_hostname": self._credentials.configuration.tls_server_name,
        }

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Turns a failure of the network into an ApiError."""
        try:
            yield
        except _NO_ANSWER as error:
            # Not its repr, which may hold the request's headers, and so the token.
            why = str(error) or "it does not answer"
            raise ApiError(0, f"cannot reach the cluster at {self.host}: {why}") from None

    async def call(
        self, method: str, url: str, body: Manifest | None = None, **query: str
    ) -> Manifest:
        """Tries once. Whoever calls runs again later, and looks at the state of that time."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        data, status = None if body is None else msgspec.json.encode(body), 0
        how: dict[str, Any] = self.options(("Content-Type", kind)) | {"params": query, "data": data}
        try:
            with self.reaching():
                async with self.session.request(method, self.host + url, **how) as reply:
                    content, status = await reply.read(), reply.status
        finally:
            self._note(method, status)
        return self.read_answer(status, content)

    def read_answer(self, status: int, content: bytes) -> Manifest:
        try:
            answer = msgspec.json.decode(content, type=Manifest)
        except msgspec.DecodeError:
            raise ApiError(status, f"{self.host} answered {status}: {content[:200]!r}") from None
        if status >= 300:
            raise ApiError(status, answer.get("message", ""), answer)
        return answer

    async def find(self, url: str) -> Manifest | None:
        with ignoring(404):
            return await self.call("GET", url)
        return None

    async def ensure(self, plural: str, namespace: str, wanted: Manifest) -> Manifest:
        """The object of this name, made if it is missing."""
        url = path(plural, namespace, wanted["metadata"]["name"])
        with ignoring(409):
            return await self.find(url) or await self.call("POST", path(plural, namespace), wanted)
        return await self.call("GET", url)

    async def delete(self, plural: str, body: Manifest, *, force: bool = False) -> Manifest | None:
        """Deletes this very object, and never a later one of its name."""
        meta = body["metadata"]
        options: Manifest = {"preconditions": {"uid": meta["uid"]}}
        if force:
            options["gracePeriodSeconds"] = 0
        with ignoring(404, 409):
            return await self.call("DELETE", path(plural, meta["namespace"], meta["name"]), options)
        return None
