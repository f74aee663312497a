"""Large HTTP responses, which websockets writes in one piece."""

import gzip
import http.client
import socket
import ssl
import time

import pytest

from tests.support.scripted import fill_history


@pytest.mark.parametrize("has_tls", [False, True])
def test_a_slow_client_receives_a_large_response_whole(
    serve, tmp_path, talk_file, certificate, has_tls
):
    fill_history(tmp_path / "data" / "history.sqlite", time.time(), 86_000)
    tls_options = ["--tls-cert", certificate[0], "--tls-key", certificate[1]] * has_tls
    server = serve("--input", talk_file, *tls_options)
    with socket.socket() as plain_socket:
        plain_socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        plain_socket.connect(("127.0.0.1", server.port))
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        connection.sock = plain_socket
        if has_tls:
            context = ssl.create_default_context(cafile=certificate[0])
            connection.sock = context.wrap_socket(plain_socket, server_hostname="127.0.0.1")
        connection.request("GET", "/export?format=jsonl")
        with connection.getresponse() as response:
            time.sleep(3)
            assert len(response.read()) == int(response.headers["Content-Length"]) > 8_000_000


def test_a_large_response_is_compressed_for_a_client_that_accepts_it(serve, tmp_path, talk_file):
    fill_history(tmp_path / "data" / "history.sqlite", time.time(), 20_000)
    connection = http.client.HTTPConnection("127.0.0.1", serve("--input", talk_file).port)
    connection.request("GET", "/export?format=jsonl", headers={"Accept-Encoding": "br, gzip"})
    with connection.getresponse() as response:
        assert response.headers["Content-Encoding"] == "gzip"
        text = gzip.decompress(body := response.read())
    assert text.count(b'"type": "second"') >= 20_000 and len(text) > 5 * len(body)
