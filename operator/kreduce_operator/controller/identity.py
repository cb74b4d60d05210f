"""Which pod a projected service account token belongs to."""

import time

import jwt

from kreduce_operator.controller.cluster import Cluster
from kreduce_operator.coordinator.service import NotReadyError
from kreduce_operator.k8s.api import ApiError
from kreduce_operator.k8s.names import Manifest

REVIEWS = "/apis/authentication.k8s.io/v1/tokenreviews"
# Workers renew their tokens within an hour. Until then they outlast an outage of the API server.
REMEMBERED_SECONDS = 2 * 3600


class Identities:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._proven: dict[str, tuple[str, float]] = {}  # token -> pod UID, and when

    async def pod_of(self, token: str) -> Manifest | None:
        pods = self._cluster.pods.by_uid
        if proven := self._proven.get(token):
            return pods.get(proven[0])
        try:
            # Unchecked as yet. It spares the API server the tokens that name no worker.
            claims = jwt.decode(token, options={"verify_signature": False})
            uid = claims["kubernetes.io"]["pod"]["uid"]
            if uid not in pods:
                return None
            confined = self._cluster.config.namespaces
            genuine = await (self._check_signature(token) if confined else self._review(token, uid))
        except (jwt.PyJWTError, KeyError, TypeError):
            return None
        except ApiError as error:
            raise NotReadyError(f"the token cannot be checked: {error}") from error
        if not genuine:
            return None
        self._proven[token] = uid, time.monotonic()
        return pods.get(uid)

    def forget_old(self) -> None:
        oldest, pods = time.monotonic() - REMEMBERED_SECONDS, self._cluster.pods.by_uid
        self._proven = {t: p for t, p in self._proven.items() if p[0] in pods and p[1] > oldest}

    async def _review(self, token: str, uid: str) -> bool:
        audience = self._cluster.config.host
        spec = {"token": token, "audiences": [audience]}
        review = (await self._cluster.api.call("POST", REVIEWS, {"spec": spec}))["status"]
        return bool(
            review.get("authenticated")
            and audience in review["audiences"]
            and review["user"]["extra"]["authentication.kubernetes.io/pod-uid"] == [uid]
        )

    async def _check_signature(self, token: str) -> bool:
        """No Role can grant TokenReview, but every service account may read the signing keys."""
        keys = jwt.PyJWKSet.from_dict(await self._cluster.api.call("GET", "/openid/v1/jwks"))
        key = keys[jwt.get_unverified_header(token)["kid"]]
        return bool(jwt.decode(token, key, audience=self._cluster.config.host, leeway=60))
