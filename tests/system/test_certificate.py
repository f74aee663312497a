"""`tls = "auto"`, verified by OpenSSL in strict mode."""

import asyncio
import os
import socket
import ssl
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

import numpy as np
import playwright
import pytest

from streamer.config.settings import Settings
from streamer.errors import TonewatchError
from streamer.server.listener import get_public_address
from streamer.system import certificate
from streamer.system.authority import SECRET_FILE, Authority
from streamer.system.certificate import AutoCertificate
from streamer.system.local_names import is_local, parse_host
from streamer.system.tls import AUTHORITY_FILE, create_client_context, read_authority_der
from tests.support.servers import (
    TONEWATCH,
    Client,
    get_error_line,
    parse_json_lines,
    run_tonewatch,
    wait_until,
)
from tests.support.sounds import create_noise, synthesize_speech, to_pcm

EXAMPLES = Path(__file__).parents[2] / "examples"
AUTO = 'tls = "auto"'


def create_strict_context(authority):
    context = ssl.create_default_context(cadata=authority.to_public_pem().decode())
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context


def perform_handshake(server, client, name):
    """Return the certificate that the client accepted under this name."""
    to_server, to_client = ssl.MemoryBIO(), ssl.MemoryBIO()
    endpoints = (
        client.wrap_bio(to_client, to_server, server_hostname=name),
        server.wrap_bio(to_server, to_client, True),
    )
    for end in endpoints * 3:
        try:
            end.do_handshake()
        except ssl.SSLWantReadError:
            continue
    return endpoints[0].getpeercert()


def get_accepted_certificate(auto_certificate, name="localhost", authority=None):
    try:
        return perform_handshake(
            auto_certificate.context,
            create_strict_context(authority or auto_certificate.authority),
            name,
        )
    except ssl.SSLCertVerificationError:
        return None


@pytest.fixture
def host_name(monkeypatch):
    def rename(name):
        monkeypatch.setattr(socket, "gethostname", lambda: name)

    rename("room4")
    return rename


def run_until(auto_certificate, predicate):
    async def wait():
        task = asyncio.create_task(auto_certificate.run())
        async with asyncio.timeout(15):
            while not predicate():
                await asyncio.sleep(0.01)
        task.cancel()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(certificate, "CHECK_SECONDS", 0.01)
        asyncio.run(wait())


@pytest.mark.parametrize(
    ("name", "local"),
    [
        *((name, True) for name in ("room4.local", "a.home.arpa", "192.168.1.9", "fd00::4")),
        *((name, False) for name in ("example.com", "local.example.com", "notlocal", "room4")),
        *((name, False) for name in ("203.0.113.7", "172.32.0.1", "2001:db8::1")),
    ],
)
def test_authority_is_constrained_to_local_names(tmp_path, name, local):
    authority, server = Authority.create(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    issued = authority.issue([parse_host(name)], datetime.now(UTC))
    (path := tmp_path / "server.pem").write_bytes(issued.to_secret_pem())
    server.load_cert_chain(path)
    assert is_local(parse_host(name)) == local
    if local:
        assert perform_handshake(server, create_strict_context(authority), name)
    else:
        with pytest.raises(ssl.SSLCertVerificationError, match="permitted subtree"):
            perform_handshake(server, create_strict_context(authority), name)


def test_restart_keeps_the_certificate_and_its_files_are_private(tmp_path, host_name):
    first = get_accepted_certificate(AutoCertificate(tmp_path, "0.0.0.0"), "room4.local")
    assert first and first == get_accepted_certificate(
        AutoCertificate(tmp_path, "0.0.0.0"), "room4.local"
    )
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("*.pem")} == {0o600}
    assert b"PRIVATE" not in (tmp_path / AUTHORITY_FILE).read_bytes()


def test_certificate_is_renewed_for_a_new_host_name(tmp_path, host_name):
    auto_certificate = AutoCertificate(tmp_path, "0.0.0.0")
    trusted = auto_certificate.authority
    assert not get_accepted_certificate(auto_certificate, "room5.local")
    host_name("Room5")
    run_until(
        auto_certificate, lambda: get_accepted_certificate(auto_certificate, "room5.local", trusted)
    )


@pytest.mark.parametrize("days", [-2000, -400, 400])
def test_expiring_or_future_dated_certificate_is_renewed(tmp_path, host_name, days):
    authority, now = Authority.load_or_create(tmp_path), datetime.now(UTC)
    stale = authority.issue(certificate.get_local_names("127.0.0.1"), now + timedelta(days))
    (tmp_path / certificate.FILE_NAME).write_bytes(stale.to_secret_pem())
    served = get_accepted_certificate(AutoCertificate(tmp_path, "127.0.0.1"), authority=authority)
    start, end = (ssl.cert_time_to_seconds(served[key]) for key in ("notBefore", "notAfter"))
    assert end - now.timestamp() > 700 * 86_400 and end - start <= 825 * 86_400


def test_public_host_name_is_excluded_from_certificate_and_link(tmp_path, host_name):
    host_name("room4.hospital.example")
    assert get_accepted_certificate(AutoCertificate(tmp_path, "0.0.0.0"), "room4.local")
    settings = Settings(data_dir=tmp_path, host="0.0.0.0", tls="auto")
    assert get_public_address(settings, 8765).url == "https://room4.local:8765/"


def test_corrupt_authority_is_reported_and_its_certificate_still_served(tmp_path, host_name):
    trusted = AutoCertificate(tmp_path, "127.0.0.1").authority
    (tmp_path / SECRET_FILE).write_text("garbled")
    auto_certificate = AutoCertificate(tmp_path, "127.0.0.1")
    assert "damaged" in auto_certificate.error and get_accepted_certificate(
        auto_certificate, authority=trusted
    )
    assert (tmp_path / SECRET_FILE).read_text() == "garbled"
    assert (tmp_path / AUTHORITY_FILE).read_bytes() == trusted.to_public_pem()
    trusted.store(tmp_path)
    run_until(auto_certificate, lambda: not auto_certificate.error)


def test_alert_lasts_while_the_authority_is_corrupt_and_clears_after_deletion(
    serve, talk_file, tmp_path
):
    def start_monitor():
        server = serve("--input", talk_file, settings=AUTO)
        tls = create_client_context(tmp_path / "data" / AUTHORITY_FILE)
        return server, Client(f"wss://localhost:{server.port}/ws", ssl=tls)

    AutoCertificate(tmp_path / "data", "127.0.0.1")
    (secret_path := tmp_path / "data" / SECRET_FILE).write_text("garbled")
    alert_ids = set()
    for _ in range(2):
        server, client = start_monitor()
        client.wait_for("estimate")
        client.receive_for(1.5)
        alert_ids |= {a["id"] for a in client.get_messages("alert") if a["cause"] == "certificate"}
        server.stop()
    (alert_id,) = alert_ids
    secret_path.unlink()
    server, client = start_monitor()
    client.wait_for("estimate")
    assert client.get_messages("status")[-1]["problems"] == []
    server.stop()
    rows = parse_json_lines(
        run_tonewatch("export", "--data-dir", server.directory, "--format", "jsonl").stdout
    )
    states = [row["state"] for row in rows if row["type"] == "alert" and row["id"] == alert_id]
    assert states == ["raised", "cleared"]


def test_full_disk_allows_startup_and_the_authority_is_stored_later(small_disk, host_name):
    small_disk.fill()
    auto_certificate = AutoCertificate(small_disk.path, "127.0.0.1")
    trusted = auto_certificate.authority
    assert "No space" in auto_certificate.error and get_accepted_certificate(auto_certificate)
    small_disk.free()
    run_until(auto_certificate, lambda: not auto_certificate.error)
    assert get_accepted_certificate(
        AutoCertificate(small_disk.path, "127.0.0.1"), authority=trusted
    )


def test_machines_share_one_authority(tmp_path, host_name):
    station_directory = tmp_path / "desk"
    monitor_directory = tmp_path / "bed"
    shared = tmp_path / "ward.pem"
    assert "has no authority" in get_error_line(
        run_tonewatch("authority", "--data-dir", station_directory)
    )
    shared_authority = Authority.load_or_create(station_directory)
    auto_certificate = AutoCertificate(monitor_directory, "0.0.0.0")
    assert (
        run_tonewatch("authority", "--data-dir", station_directory, "--share", shared).returncode
        == 0
    )
    assert shared.stat().st_mode & 0o777 == 0o600
    assert "exists" in get_error_line(
        run_tonewatch("authority", "--data-dir", station_directory, "--share", shared)
    )
    public = station_directory / AUTHORITY_FILE
    assert "--share" in get_error_line(
        run_tonewatch("authority", "--data-dir", monitor_directory, "--join", public)
    )
    assert not get_accepted_certificate(auto_certificate, authority=shared_authority)
    assert (
        run_tonewatch("authority", "--data-dir", monitor_directory, "--join", shared).returncode
        == 0
    )
    run_until(
        auto_certificate,
        lambda: get_accepted_certificate(auto_certificate, "room4.local", shared_authority),
    )
    assert perform_handshake(
        auto_certificate.context,
        create_client_context(station_directory / AUTHORITY_FILE),
        "room4.local",
    )


def test_server_key_is_not_accepted_as_an_authority(tmp_path):
    issued = Authority.create().issue([ip_address("10.0.0.1")], datetime.now(UTC))
    (path := tmp_path / "server.pem").write_bytes(issued.to_secret_pem())
    with pytest.raises(TonewatchError, match="not an authority"):
        Authority.read(path)


def test_authority_is_trusted_in_any_file_encoding(tmp_path, host_name):
    assert read_authority_der(tmp_path) is None
    auto_certificate, path = AutoCertificate(tmp_path, "127.0.0.1"), tmp_path / "saved"
    text = auto_certificate.authority.to_public_pem().decode().replace("\n", "\r\n")
    for data in read_authority_der(tmp_path), *map(text.encode, ("utf-8-sig", "utf-16", "ascii")):
        path.write_bytes(data)
        assert perform_handshake(auto_certificate.context, create_client_context(path), "localhost")
    for data in b"", b"hello":
        path.write_bytes(data)
        with pytest.raises(TonewatchError, match="not a readable"):
            create_client_context(path)


@pytest.mark.timeout(90)
@pytest.mark.parametrize("sender", ["example", "command"])
def test_senders_and_listener_trust_the_authority(serve, tmp_path, sender):
    server, saved = serve("--no-microphone", settings=AUTO), tmp_path / "authority.pem"
    saved.write_text(run_tonewatch("authority", "--data-dir", server.directory).stdout)
    url, env = f"wss://localhost:{server.port}", os.environ | {"TONEWATCH_CA": str(saved)}
    command = {
        "example": [sys.executable, EXAMPLES / "sender.py", "Bay", url],
        "command": [*TONEWATCH, "send", url, "--bed", "Bay", "--tls-ca", saved, "--rate=16000"],
    }[sender]
    client = Client(f"{url}/ws", ssl=create_client_context(saved))
    audio = to_pcm(np.concatenate([synthesize_speech(), create_noise(1)])).tobytes()
    subprocess.run(command, input=audio, env=env, check=True)
    client.wait_for("estimate", bed="Bay")
    client.socket.close()
    listener_command = [sys.executable, "-u", EXAMPLES / "listener.py", url]
    with subprocess.Popen(listener_command, stdout=subprocess.PIPE, text=True, env=env) as listener:
        line = listener.stdout.readline()
        listener.kill()
    assert line.startswith("Bay ")


@pytest.mark.timeout(90)
def test_javascript_example_authenticates_and_detects_a_lost_monitor(serve, talk_file, node):
    server = serve("--input", talk_file, "--host", "0.0.0.0", settings=AUTO)
    token = run_tonewatch("pair", "--view", "--data-dir", server.directory).stdout.split("Bearer ")[
        1
    ]
    env = {
        "TONEWATCH_TOKEN": token.split()[0],
        "NODE_EXTRA_CA_CERTS": server.directory / AUTHORITY_FILE,
    }
    command = [*node, EXAMPLES / "listener.mjs", f"wss://127.0.0.1:{server.port}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as listener:
        try:
            wait_until(lambda: listener.stdout.readline().startswith("local status listening"))
            server.kill()
            wait_until(lambda: "unreachable" in listener.stdout.readline())
        finally:
            listener.kill()


@pytest.fixture
def node():
    """Playwright's own, since Debian 12's has no WebSocket."""
    return [Path(playwright.__file__).parent / "driver" / "node"]
