"""A worker's line to the coordinator."""

import time
from collections.abc import Callable
from typing import TypeVar

import grpc

from kreduce.protocol import NO_BANDWIDTH_PINGS, SERVER_NAME
from kreduce.protocol.coordinator_pb2_grpc import CoordinatorStub

Request = TypeVar("Request")
Reply = TypeVar("Reply")
RETRY_SECONDS = 0.2
CHANNEL_OPTIONS = [
    # By default the wait grows to two minutes, and workers would idle after an operator restart.
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.min_reconnect_backoff_ms", 3000),  # despite its name, how long a connect may take
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    # A coordinator on a lost node closes no connection.
    ("grpc.keepalive_time_ms", 3000),
    ("grpc.keepalive_timeout_ms", 4000),
    ("grpc.http2.ping_timeout_ms", 4000),
    ("grpc.max_receive_message_length", 128 << 20),  # a task holds every stage's counters
    NO_BANDWIDTH_PINGS,
    ("grpc.enable_http_proxy", 0),
    ("grpc.ssl_target_name_override", SERVER_NAME),
]
_HOPELESS = (
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.UNIMPLEMENTED,
)


class Connection:
    def __init__(self, address: str, token: Callable[[], str], certificate: bytes | None) -> None:
        """Without a certificate nothing is encrypted, which is for loopback alone."""
        self.address = address
        self._token = token
        if certificate:
            credentials = grpc.ssl_channel_credentials(certificate)
            self.channel = grpc.secure_channel(address, credentials, CHANNEL_OPTIONS)
        else:
            self.channel = grpc.insecure_channel(address, CHANNEL_OPTIONS)
        self.stub = CoordinatorStub(self.channel)

    def call(
        self,
        method: "grpc.UnaryUnaryMultiCallable[Request, Reply]",
        request: Request,
        timeout: float,
        patience: float = 0.0,
    ) -> Reply:
        """Tries again for `patience` seconds, and then raises the last grpc.RpcError."""
        give_up = time.monotonic() + patience
        while True:
            try:
                metadata = (("authorization", f"Bearer {self._token().strip()}"),)
                return method(request, timeout=timeout, metadata=metadata)
            except grpc.RpcError as error:
                if error.code() in _HOPELESS or time.monotonic() >= give_up:
                    raise
            time.sleep(RETRY_SECONDS)
