import json
import re
import ssl
import stat

import pytest
from websockets import ConnectionClosed, InvalidStatus

from tests.support.servers import (
    Client,
    get_error_line,
    parse_json_lines,
    run_tonewatch,
    wait_until,
)

ROUTES = [
    "/",
    "/main.js",
    "/ws",
    "/ingest?bed=a",
    "/timeline",
    "/report",
    "/export",
    "/ward-report",
    "/handover",
    "/response-report",
    "/ward-export",
    "/monitors",
    "/healthz",
    "/metrics",
]


def get_token(server, *options):
    return re.search(
        r"token=(\S+)", run_tonewatch("pair", "--data-dir", server.directory, *options).stdout
    )[1]


def get_bearer_options(value):
    return {"additional_headers": {"Authorization": f"Bearer {value}"}}


def test_foreign_origins_and_dns_rebinding_are_rejected_on_every_route(serve):
    server = serve("--no-microphone")
    for path in ROUTES:
        for headers in (
            {"Origin": "http://other.test"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
            {"Host": "other.test"},
        ):
            assert server.get(path, **headers)[0] == 403
    assert server.connect_client(origin=server.url).wait_for("hello")["role"] == "control"
    status, _, headers = server.get("/", Host=f"localhost:{server.port}")
    assert status == 200
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]


def test_public_server_requires_a_token_and_never_logs_it(serve, talk_file):
    server = serve("--input", talk_file, "--host", "0.0.0.0")
    for path in [*ROUTES, "/pair?token=%C3%A9"]:
        assert server.get(path)[0] == server.get(path, Authorization="Bearer wröng")[0] == 401
    secret = get_token(server)
    assert server.get("/", Cookie=f'odd={{"a b"}}; tonewatch{server.port}={secret}')[0] == 200
    client = server.connect_client(**get_bearer_options(secret))
    client.send("pause", seconds=5)
    client.wait_for("status", state="paused")
    server.get(f"/pair?token={secret}")
    assert stat.S_IMODE((server.directory / "tokens.json").stat().st_mode) == 0o600
    assert secret not in (server.directory / "monitor.log").read_text()


def test_viewing_token_is_read_only(serve):
    server = serve("--no-microphone", "--host", "0.0.0.0")
    options = get_bearer_options(get_token(server, "--view"))
    viewer = server.connect_client(**options)
    for kind in "acknowledge", "pause", "new_patient", "test_alert":
        viewer.send(kind, bed="local", seconds=5, erase=True)
        assert "viewing token" in viewer.wait_for("error")["reason"]
    with pytest.raises(InvalidStatus, match="403"):
        server.connect_sender("a", **options)


def test_viewing_token_cannot_export_an_ended_record(serve):
    server = serve("--no-microphone", "--host", "0.0.0.0")
    options = get_bearer_options(get_token(server))
    sender, client = server.connect_sender("a", **options), server.connect_client(**options)
    client.wait_for("status", bed="a")
    for kind, fields in (
        ("missed_event", {"note": "earlier resident"}),
        ("new_patient", {"erase": False}),
    ):
        client.send(kind, bed="a", **fields)
        client.wait_for("reply", request=kind)
    headers = options["additional_headers"]
    wait_until(lambda: "earlier resident" in server.get("/ward-export", **headers)[1])
    headers = {"Authorization": f"Bearer {get_token(server, '--view')}"}
    for path in "/ward-export?", "/export?among_others=true&":
        status, text, _ = server.get(f"{path}may_read_ended=true", **headers)
        assert status == 200 and "earlier resident" not in text
    sender.socket.close()


def test_reset_generates_new_tokens(serve):
    server = serve("--no-microphone", "--host", "0.0.0.0")
    old, new = get_token(server), get_token(server, "--reset")
    assert old != new == json.loads((server.directory / "tokens.json").read_text())["control"]


def test_manual_tls_certificate_is_served(serve, certificate):
    cert, key = certificate
    server = serve("--no-microphone", "--tls-cert", cert, "--tls-key", key)
    client = Client(
        f"wss://127.0.0.1:{server.port}/ws", ssl=ssl.create_default_context(cafile=cert)
    )
    assert client.wait_for("hello")["protocol"] == 1
    client.socket.close()
    assert "for TLS" in get_error_line(
        run_tonewatch("serve", "--no-microphone", "--tls-cert", key, "--tls-key", key)
    )


def test_named_token_attributes_actions_and_is_revoked_without_a_restart(serve, talk_file):
    server = serve("--input", talk_file, "--host", "0.0.0.0")
    secret, shared = get_token(server, "--name", "Zoë  K"), get_token(server)
    assert get_token(server, "--name", "zoë k") == secret
    view_token = get_token(server, "--name", "Hall", "--view")
    zoe = server.connect_client(**get_bearer_options(secret))
    other = server.connect_client(**get_bearer_options(shared))
    sender = server.connect_sender("a", **get_bearer_options(secret))
    assert zoe.wait_for("hello")["name"] == "Zoë K"
    zoe.send("test_alert", bed="local")
    zoe.send("acknowledge", id=zoe.wait_for("alert", test=True)["id"], by="somebody else")
    other.wait_for("alert", state="acknowledged", by="Zoë K")
    zoe.send("pause", bed="local", seconds=5)
    other.send("new_patient", bed="local")
    other.wait_for("reply")
    zoe.wait_for("reply", request="pause")
    export_rows = parse_json_lines(
        run_tonewatch("export", "--data-dir", server.directory, "--format", "jsonl").stdout
    )
    assert {row["action"]: row["by"] for row in export_rows if row["type"] == "action"} == {
        **dict.fromkeys(["test_alert", "acknowledge", "pause"], "Zoë K"),
        "new_patient": "paired device",
    }

    def run_pair(*options):
        return run_tonewatch("pair", "--data-dir", server.directory, *options)

    listed = run_pair("--list").stdout
    assert re.fullmatch(r"Zoë K +control .*\nHall +view .*\n", listed)
    assert secret not in listed
    assert run_pair("--revoke", "Zoë K").returncode == 0
    for client in zoe, sender:
        client.wait_for("signed_out", 3)
        with pytest.raises(ConnectionClosed, match="4401"):
            client.wait_for("nothing")
    assert server.get("/whoami", Authorization=f"Bearer {secret}")[0] == 401
    identity = server.get("/whoami", Authorization=f"Bearer {view_token}")[1]
    assert json.loads(identity) == {"name": "Hall", "role": "view"}
    other.wait_for("estimate")
    assert "no token has the name" in get_error_line(run_pair("--revoke", "Zoë K"))
    assert "has a view token" in get_error_line(run_pair("--name", "hall"))
    assert "no name" in get_error_line(run_pair("--name", "Station"))
    assert "1 to 64" in get_error_line(run_pair("--name", ""))


def test_tokens_file_corrupted_at_runtime_revokes_nothing(serve):
    server = serve("--no-microphone", "--host", "0.0.0.0")
    secret = get_token(server, "--name", "Ann")
    client = server.connect_client(**get_bearer_options(secret))
    (server.directory / "tokens.json").write_text("{")
    assert "signed_out" not in [message["type"] for message in client.receive_for(1)]
    get_token(server, "--reset")
    client.wait_for("signed_out", 3)
