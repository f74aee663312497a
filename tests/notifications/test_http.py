"""URL encoding, proxies, TLS, error reasons and streaming responses."""

import asyncio
import contextlib
import logging
import socket
import ssl

import pytest

from streamer.notifications.transports import http
from streamer.notifications.transports.base import DeliveryError
from streamer.system.tls import create_client_context
from tests.support.servers import get_free_port

OK_HEADER = b"HTTP/1.1 200 OK\r\n\r\n"


@contextlib.asynccontextmanager
async def serve_chunks(*chunks, tls=None):
    """Yield the port of a server that sends `chunks`, and an event set on disconnection."""

    async def handle_connection(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            await reader.readuntil(b"\r\n\r\n")
            for chunk in chunks:
                writer.write(chunk)
                await asyncio.sleep(0.01)
            await reader.read()
        disconnected.set()

    disconnected = asyncio.Event()
    async with await asyncio.start_server(handle_connection, "127.0.0.1", 0, ssl=tls) as server:
        yield server.sockets[0].getsockname()[1], disconnected


def get_error(url):
    with pytest.raises(DeliveryError) as caught:
        asyncio.run(http.send_request("POST", url, "{}"))
    assert "secret" not in str(caught.value) and "127.0.0.1" not in str(caught.value)
    return caught.value


def test_a_url_is_percent_encoded_and_its_userinfo_becomes_basic_auth(mock_server):
    url = f"HTTP://z%C3%A9:a%40b@{mock_server.host}/sala é;1?a=%2F&b=ç#part"
    asyncio.run(http.send_request("GET", url))
    ((path, _, _, authorization),) = mock_server.accepted
    assert (path, authorization) == ("/sala%20%C3%A9;1?a=%2F&b=%C3%A7", "Basic esOpOmFAYg==")


def test_the_url_is_not_logged(mock_server, caplog):
    caplog.set_level(logging.INFO)
    asyncio.run(http.send_request("GET", f"{mock_server.url}/secret"))
    assert mock_server.accepted and "secret" not in caplog.text


def test_the_environments_proxy_is_used_unless_the_host_is_exempt(mock_server, monkeypatch):
    url = f"http://127.0.0.1:{get_free_port()}/secret"
    monkeypatch.setenv("http_proxy", mock_server.url)
    monkeypatch.setenv("no_proxy", "")
    asyncio.run(http.send_request("POST", url, '{"a": 1}'))
    assert [(request.path, request.fields) for request in mock_server.accepted] == [(url, {"a": 1})]
    monkeypatch.setenv("http_proxy", f"socks5://{mock_server.host}")
    assert "proxy" in str(get_error(url))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert str(get_error(url)) == "connection refused"


def test_each_connection_error_has_its_reason(mock_server, monkeypatch):
    def fail_lookup(*arguments):
        raise socket.gaierror(socket.EAI_NONAME, "secret")

    assert str(get_error(f"https://{mock_server.host}/secret")) == "it does not speak TLS"
    assert str(get_error("http://127.0.0.1:secret/")) == "its address cannot be used"
    assert str(get_error(f"http://localhost:{get_free_port()}/")) == "connection refused"
    monkeypatch.setattr(socket, "getaddrinfo", fail_lookup)
    assert str(get_error("http://secret.invalid/")) == "its name cannot be looked up"


@pytest.mark.parametrize("authority", ["127.0.0.1:65536", "127.0.0.1:-1", "", "[::1", "a" * 64])
def test_a_malformed_host_or_port_is_a_delivery_error(authority, monkeypatch):
    def fail_lookup(*arguments):
        raise ValueError("secret")

    monkeypatch.setattr(socket, "getaddrinfo", fail_lookup)
    assert str(get_error(f"http://{authority}/secret")) == "its address cannot be used"


def test_a_redirect_a_rate_limit_and_a_stalled_header_are_errors(mock_server, monkeypatch):
    url = f"http://ann:secret@{mock_server.host}/secret"
    mock_server.status, mock_server.headers = 302, {"Location": f"{mock_server.url}/elsewhere"}
    assert "redirects" in str(get_error(url))
    assert [(request.path, request.authorization) for request in mock_server.received] == [
        ("/secret", "Basic YW5uOnNlY3JldA==")
    ]
    for header, seconds in ("7", 7), ("Fri, 01 Jan 2100 00:00:00 GMT", 3600), ("soon", 0):
        mock_server.status, mock_server.headers = 429, {"Retry-After": header}
        assert get_error(url).retry_after == seconds
    mock_server.is_stalling = True
    monkeypatch.setattr(http, "SEND_TIMEOUT_SECONDS", 0.5)
    assert "in time" in str(get_error(url))


def test_a_certificate_must_have_a_trusted_issuer(certificate, monkeypatch):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*certificate)

    async def run():
        async with serve_chunks(OK_HEADER, tls=tls) as (port, disconnected):
            with pytest.raises(DeliveryError, match="its certificate is not trusted"):
                await http.send_request("GET", f"https://127.0.0.1:{port}")
            monkeypatch.setattr(http, "TLS_CONTEXT", create_client_context(certificate[0]))
            await http.send_request("GET", f"https://127.0.0.1:{port}")  # The body never ends.
            await disconnected.wait()

    asyncio.run(run())


@pytest.mark.parametrize(
    ("last_chunk", "reason"),
    [(b"", "in time"), (b"x" * 2 * http.MAX_LINE_LENGTH, "too long")],
    ids=["timeout", "long line"],
)
def test_lines_are_complete_until_a_timeout_or_the_length_limit(last_chunk, reason):
    async def run():
        async with serve_chunks(OK_HEADER + b"on", b"e\ntwo\n", last_chunk) as (port, disconnected):
            with pytest.raises(DeliveryError, match=reason):
                await http.read_lines(f"http://127.0.0.1:{port}", lines.append, 1)
            await disconnected.wait()

    lines = []
    asyncio.run(run())
    assert lines == ["one", "two"]


def test_a_cancelled_read_closes_its_connection():
    async def run():
        async with serve_chunks(OK_HEADER + b"one\n") as (port, disconnected):
            lines = asyncio.Queue()
            url = f"http://127.0.0.1:{port}"
            task = asyncio.create_task(http.read_lines(url, lines.put_nowait, 60))
            assert await lines.get() == "one"
            task.cancel()
            await asyncio.wait_for(disconnected.wait(), 15)

    asyncio.run(run())
