"""The gRPC service. A caller's token decides the one job that it can see and report on."""

import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import grpc
import msgspec

from kreduce.protocol import NO_BANDWIDTH_PINGS
from kreduce.protocol import coordinator_pb2 as pb
from kreduce.protocol.coordinator_pb2_grpc import (
    CoordinatorServicer,
    add_CoordinatorServicer_to_server,
)
from kreduce_operator.coordinator.coordinator import Coordinator
from kreduce_operator.coordinator.messages import BadMessageError

Context = grpc.aio.ServicerContext[Any, Any]
MAX_WORKER_NAME = 253


class Caller(NamedTuple):
    coordinator: Coordinator
    worker: str | None  # the name that the token proves; None if it may choose one


class NotReadyError(Exception):
    """The token cannot be checked just now, so the worker should call again."""


Authenticate = Callable[[str], Awaitable[Caller | None]]
FindDeleted = Callable[[Coordinator, list[str]], Awaitable[list[str]]]


def make_server(authenticate: Authenticate, find_deleted: FindDeleted) -> grpc.aio.Server:
    """The caller adds a port and starts it. `find_deleted` picks the UIDs of jobs that are gone."""
    options = [("grpc.so_reuseport", 0), ("grpc.http2.min_ping_interval_without_data_ms", 1000)]
    server = grpc.aio.server(options=[*options, NO_BANDWIDTH_PINGS])
    service = _Service(authenticate, find_deleted)
    add_CoordinatorServicer_to_server(service, server)
    server.add_generic_rpc_handlers([_OtherProtocols(service)])
    return server


class _Service(CoordinatorServicer):
    def __init__(self, authenticate: Authenticate, find_deleted: FindDeleted) -> None:
        self._authenticate = authenticate
        self._find_deleted = find_deleted

    async def _caller(self, context: Context) -> Caller:
        metadata: dict[str, Any] = dict(context.invocation_metadata() or ())
        token = metadata.get("authorization", "").removeprefix("Bearer ")
        try:
            caller = await self._authenticate(token) if token else None
        except NotReadyError as error:
            await context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
        if not caller:
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, "not a worker of a running job")
        return caller

    async def _admit(self, context: Context, worker: str | None) -> Coordinator:
        caller = await self._caller(context)
        if worker is not None and (caller.worker or worker[:MAX_WORKER_NAME]) != worker:
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, "not the name of this worker")
        return caller.coordinator

    async def Join(self, request: pb.JoinRequest, context: Context) -> pb.JoinReply:
        coordinator = await self._admit(context, request.worker)
        return pb.JoinReply(settings=msgspec.json.encode(coordinator.settings))

    async def Poll(self, request: pb.PollRequest, context: Context) -> pb.PollReply:
        coordinator = await self._admit(context, request.worker)
        try:
            return await coordinator.poll(request)
        except BadMessageError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))

    async def Heartbeat(self, request: pb.HeartbeatRequest, context: Context) -> pb.HeartbeatReply:
        coordinator = await self._admit(context, request.worker)
        try:
            return coordinator.heartbeat(request)
        except BadMessageError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))

    async def Sweep(self, request: pb.JobIds, context: Context) -> pb.JobIds:
        coordinator = await self._admit(context, None)
        return pb.JobIds(uids=await self._find_deleted(coordinator, list(request.uids)))

    async def refuse_protocol(self, request: bytes, context: Context) -> None:
        coordinator, worker = await self._caller(context)
        if worker:
            coordinator.note_other_protocol(worker)
        message = "this worker is of another release of kreduce than its coordinator"
        await context.abort(grpc.StatusCode.FAILED_PRECONDITION, message)


class _OtherProtocols(grpc.GenericRpcHandler):
    """Takes the calls that no method of ours has, since a service's name holds its version."""

    def __init__(self, service: _Service) -> None:
        self._handler: Any = grpc.unary_unary_rpc_method_handler(service.refuse_protocol)

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        is_ours = re.match(r"/kreduce\.v\d+\.Coordinator/", handler_call_details.method)
        return self._handler if is_ours else None
