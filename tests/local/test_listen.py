"""Who may join a run that listens."""

import grpc
import pytest

from kreduce.protocol import coordinator_pb2 as pb
from kreduce.worker.connection import Connection
from kreduce_cli.commands.worker import to_pem
from kreduce_operator.coordinator.certificates import make_certificate
from tests.command import output_lines
from tests.local.by_hand import coordinator, worker


def refusal(connection, method, request):
    with pytest.raises(grpc.RpcError) as raised:
        connection.call(getattr(connection.stub, method), request, timeout=10)
    return raised.value.code().name


def test_callers_without_the_secret_or_the_certificate_get_nothing_and_change_nothing(home):
    with coordinator("wordcount", "in", "-o", "out", "--max-attempts", 1) as (run, command):
        _, address, _, secret, _, certificate = command
        certificate = to_pem(certificate)
        poll = pb.PollRequest(worker="stranger")
        for token in ("", "wrong", secret[:-1]):
            stranger = Connection(address, lambda token=token: token, certificate)
            assert refusal(stranger, "Join", pb.JoinRequest()) == "UNAUTHENTICATED"
            assert refusal(stranger, "Poll", poll) == "UNAUTHENTICATED"
            assert refusal(stranger, "Heartbeat", pb.HeartbeatRequest()) == "UNAUTHENTICATED"
            assert refusal(stranger, "Sweep", pb.JobIds()) == "UNAUTHENTICATED"
        for trusted in (None, make_certificate()[1]):
            assert (
                refusal(Connection(address, lambda: secret, trusted), "Poll", poll) == "UNAVAILABLE"
            )

        member = Connection(address, lambda: secret, certificate)
        old = Connection(address, lambda: secret, certificate)
        old.stub.Join = old.channel.unary_unary("/kreduce.v2.Coordinator/Join")
        assert refusal(old, "Join", b"") == "FAILED_PRECONDITION"
        nonsense = pb.PollRequest(worker="w", reports=[pb.Report(id=pb.AttemptId(attempt="../x"))])
        assert refusal(member, "Poll", nonsense) == "INVALID_ARGUMENT"

        with worker(command) as joined:
            assert (run.wait(30), joined.wait(30)) == (0, 0)
    assert output_lines(home / "out") == ["a\t7", "b\t4", "c\t2"]
