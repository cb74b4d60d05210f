"""A cluster whose CA has no key identifier, under the strict checks of Python 3.13."""

import asyncio
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import aiohttp
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kreduce_operator.controller.__main__ import kopf_connection
from kreduce_operator.k8s.api import ApiError
from tests.kube.samples import call_once, credentials_for

PEM = serialization.Encoding.PEM


def make_cluster(folder):
    """Returns the path of its CA, and the TLS side of its API server."""
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))

    def certificate(name, own_key, extension):
        names = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("kubernetes", name))
        start, end = (datetime.now(UTC) + timedelta(days=days) for days in (-1, 1))
        builder = x509.CertificateBuilder(*names, own_key.public_key(), 1, start, end)
        return (
            builder.add_extension(extension, True).sign(ca_key, hashes.SHA256()).public_bytes(PEM)
        )

    folder.mkdir()
    (folder / "ca").write_bytes(
        certificate("kubernetes", ca_key, x509.BasicConstraints(True, None))
    )
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "server").write_bytes(certificate("api", key, address) + secret)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "server")
    return str(folder / "ca"), tls


@pytest.fixture(autouse=True)
def strict(monkeypatch):
    def create(*arguments, plain=ssl.create_default_context, **options):
        context = plain(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", create)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


async def ask_with(context, host):
    async with aiohttp.ClientSession() as session, session.get(host, ssl=context) as answer:
        return await answer.json(content_type=None)


async def as_kopf(server):
    return await ask_with(
        kopf_connection(server, "token").as_ssl_context(), server.configuration.host
    )


async def as_python(server):
    server = server.configuration
    return await ask_with(ssl.create_default_context(cafile=server.ssl_ca_cert), server.host)


def ask(client, ca, tls):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b'HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{"ok": 1}')
        writer.close()

    async def call():
        async with await asyncio.start_server(answer, "127.0.0.1", 0, ssl=tls) as server:
            host = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            return await client(credentials_for(host, ssl_ca_cert=ca))

    return asyncio.run(call())


@pytest.mark.parametrize("client", [as_kopf, call_once])
def test_both_clients_take_that_ca_and_no_other(tmp_path, client):
    ca, tls = make_cluster(tmp_path / "old")
    with pytest.raises(aiohttp.ClientError, match=r"(?i)key identifier"):
        ask(as_python, ca, tls)
    assert ask(client, ca, tls) == {"ok": 1}
    with pytest.raises((aiohttp.ClientError, ApiError), match="CERTIFICATE_VERIFY_FAILED"):
        ask(client, make_cluster(tmp_path / "other")[0], tls)
