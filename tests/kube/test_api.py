import asyncio

import pytest

from kreduce_operator.k8s.api import ApiError
from tests.kube.samples import call_once, credentials_for


def test_a_garbled_answer_is_an_outage_whose_message_holds_no_token(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    requests = []

    async def garble(reader, writer):
        requests.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"nonsense\r\n\r\n")
        writer.close()

    async def call():
        async with await asyncio.start_server(garble, "127.0.0.1", 0) as server:
            host = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            await call_once(credentials_for(host, api_key={"BearerToken": "hush"}))

    with pytest.raises(ApiError) as caught:
        asyncio.run(call())
    assert b"hush" in requests[0]
    assert caught.value.status == 0
    assert "hush" not in str(caught.value)
