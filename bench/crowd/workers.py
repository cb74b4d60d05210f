"""Workers that call as real ones do, each over its own connection, and do no work."""

import asyncio
import random
import time
from collections import Counter
from typing import Any

import grpc
import jwt
import msgspec

from kreduce.model.stages import COMMIT, PLAN, Node, StageGraph, StageKind
from kreduce.protocol import coordinator_pb2 as pb
from kreduce.protocol.coordinator_pb2_grpc import CoordinatorStub
from kreduce.worker.connection import CHANNEL_OPTIONS, RETRY_SECONDS
from kreduce.worker.supervisor import HEARTBEAT_SECONDS, POLL_TIMEOUT_SECONDS
from kreduce_operator.scheduler.scheduler import MAX_BATCH


class Crowd:
    def __init__(self, address: str, certificate: bytes, tasks: int, *, endless: bool) -> None:
        """An endless task never reports. Any other succeeds at once."""
        self.handed_out = Counter[int]()
        self.first_handed_out = 0.0
        self.heard: dict[str, float] = {}  # when each worker's last heartbeat was answered
        self.lost = 0  # attempts that were cancelled, and workers that were turned away
        self.reached_commit = asyncio.Event()
        self._address, self._credentials = address, grpc.ssl_channel_credentials(certificate)
        self._endless = endless
        nodes = Node(PLAN), Node("map-1", tasks, moves_data=True, kind=StageKind.MAP), Node(COMMIT)
        self._graph = msgspec.json.encode(StageGraph(nodes))

    async def work(self, name: str) -> None:
        claims = jwt.encode({"kubernetes.io": {"pod": {"uid": name}}}, "", "none")
        metadata = (("authorization", f"Bearer {claims}{name.ljust(900, 'x')}"),)
        options = [*CHANNEL_OPTIONS, ("grpc.use_local_subchannel_pool", 1)]
        running: list[pb.Running] = []

        async def call(method: Any, request: object, timeout: float, insist: bool = True) -> Any:
            while True:
                try:
                    return await method(request, timeout=timeout, metadata=metadata)
                except grpc.aio.AioRpcError as error:
                    self.lost += error.code() is grpc.StatusCode.UNAUTHENTICATED
                if not insist:
                    return None
                await asyncio.sleep(RETRY_SECONDS)

        async def beat() -> None:
            await asyncio.sleep(random.random())
            while True:
                request = pb.HeartbeatRequest(worker=name, running=running)
                if reply := await call(stub.Heartbeat, request, 4, insist=False):
                    self.heard[name] = time.monotonic()
                    self.lost += len(reply.cancel)
                await asyncio.sleep(max(reply.pause if reply else 0, HEARTBEAT_SECONDS))

        async def poll() -> None:
            reports: list[pb.Report] = []
            while not running:
                request = pb.PollRequest(worker=name, processes=1, reports=reports)
                request.room = 0 if self._endless else MAX_BATCH
                reply, reports = await call(stub.Poll, request, POLL_TIMEOUT_SECONDS), []
                for id in [reply.task.id, *reply.more] if reply.HasField("task") else ():
                    if report := self._do(id):
                        reports.append(report)
                    else:
                        running.append(pb.Running(id=id, progress=1, place="s3://none/in/part"))

        async with grpc.aio.secure_channel(self._address, self._credentials, options) as channel:
            stub = CoordinatorStub(channel)
            await call(stub.Join, pb.JoinRequest(worker=name), 5)
            await asyncio.gather(beat(), poll())

    def _do(self, id: pb.AttemptId) -> pb.Report | None:
        if id.stage == PLAN:
            return pb.Report(id=id, result=pb.Result(graph=self._graph))
        if id.stage == COMMIT:
            self.reached_commit.set()
            return None
        self.handed_out[id.index] += 1
        self.first_handed_out = self.first_handed_out or time.monotonic()
        result = pb.Result(counters=pb.Counters(ints={"records": 1}), bytes_read=1)
        return None if self._endless else pb.Report(id=id, result=result)
