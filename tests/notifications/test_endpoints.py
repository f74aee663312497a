import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.servers import wait_until
from tests.support.sounds import RATE, create_noise, to_pcm


@pytest.fixture
def endpoint_server():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            service.requests[self.path].put(json.loads(body or "null"))
            self.send_response(service.status)
            self.end_headers()

        do_GET = do_POST

    service = HTTPServer(("127.0.0.1", 0), Handler)
    service.status, service.requests = 200, {"/secret-hook": queue.Queue(), "/beat": queue.Queue()}
    service.webhook_requests, service.heartbeat_requests = service.requests.values()
    url = f"http://127.0.0.1:{service.server_port}"
    service.settings = (
        f'webhook_url = "{url}/secret-hook"\nheartbeat_url = "{url}/beat"\nwebhook_repeat_seconds '
        "= 1\nheartbeat_seconds = 1"
    )
    threading.Thread(target=service.serve_forever).start()
    yield service
    service.shutdown()
    service.server_close()


def test_a_test_alert_tries_every_route_and_repeats_until_acknowledged(
    serve, endpoint_server, talk_file
):
    client = serve("--input", talk_file, settings=endpoint_server.settings).connect_client()
    client.wait_for("estimate")
    client.send("test_alert")
    alert = client.wait_for("alert")
    assert {
        (m["route"], m["ok"]) for m in (client.wait_for("route"), client.wait_for("route"))
    } == {
        ("webhook", True),
        ("heartbeat", True),
    }
    assert [endpoint_server.webhook_requests.get(timeout=5) for _ in range(3)] == [alert] * 3
    client.send("acknowledge", id=alert["id"])
    wait_until(lambda: endpoint_server.webhook_requests.get(timeout=5)["state"] == "cleared")
    client.receive_for(2.5)
    assert endpoint_server.webhook_requests.empty()
    assert endpoint_server.heartbeat_requests.qsize() >= 3


def test_a_failing_webhook_is_reported_without_its_url_and_retried(
    serve, endpoint_server, talk_file
):
    endpoint_server.status = 500
    client = serve("--input", talk_file, settings=endpoint_server.settings).connect_client()
    client.wait_for("estimate")
    client.send("test_alert")
    wait_until(lambda: "webhook failed" in (client.wait_for("status")["reason"] or ""))
    assert "secret" not in json.dumps(client.messages)
    endpoint_server.status = 200
    client.wait_for("status", reason=None)


def test_a_monitor_with_no_input_sends_no_heartbeat(serve, endpoint_server, pulse):
    client = serve(settings=endpoint_server.settings, env=pulse.env).connect_client()
    assert endpoint_server.webhook_requests.get(timeout=10)["kind"] == "technical"
    client.receive_for(4)
    assert endpoint_server.heartbeat_requests.empty()


def test_the_heartbeat_and_healthz_agree_through_a_muted_pause_and_with_no_bed(
    serve, endpoint_server
):
    server = serve("--no-microphone", settings=endpoint_server.settings)
    client = server.connect_client()

    def is_unhealthy():
        client.receive_for(0.3)  # For a request that is in flight.
        endpoint_server.heartbeat_requests.queue.clear()
        client.receive_for(1.2)
        return server.get("/healthz")[0] == 503 and endpoint_server.heartbeat_requests.empty()

    assert is_unhealthy()
    (sender := server.connect_sender("a")).socket.send(to_pcm(create_noise(1)).tobytes())
    client.wait_for("estimate")
    client.send("pause", seconds=600)
    client.wait_for("status", state="paused")
    sender.socket.send(bytes(2 * 10 * RATE))
    assert client.wait_for("status", state="fault")["paused_until"]
    client.wait_for("alert", cause="dead_input")
    assert is_unhealthy()
    sender.socket.send(to_pcm(create_noise(1)).tobytes())
    client.wait_for("alert", cause="dead_input", state="cleared")
    wait_until(
        lambda: (
            sender.socket.send(to_pcm(create_noise(1)).tobytes())
            or endpoint_server.heartbeat_requests.qsize()
        )
    )
    assert server.get("/healthz")[0] == 200
    assert all(estimate["offset"] < 1 for estimate in client.get_messages("estimate"))


def test_a_stations_heartbeat_continues_after_a_failure(serve, endpoint_server, broker, talk_file):
    endpoint_server.status = 500
    serve("--input", talk_file, "--mqtt", broker.url)
    options = dict(command="station", subdirectory="station", settings=endpoint_server.settings)
    station_client = serve("--mqtt", broker.url, **options).connect_client()
    wait_until(lambda: "heartbeat failed" in (station_client.wait_for("notice")["notice"] or ""))
    endpoint_server.status = 200
    station_client.wait_for("notice", notice=None)
