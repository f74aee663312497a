"""The data directories and the backup that the releases wrote open whole."""

import json
import os
import shutil

import pytest

from streamer.app.settings_log import detect_changed_settings
from streamer.config.settings import load_settings
from streamer.system.tls import create_client_context
from tests.compatibility.capture import FIXTURES
from tests.support.servers import Client, parse_json_lines, run_tonewatch, wait_until


def unpack_fixture(commit, directory):
    shutil.unpack_archive(FIXTURES / f"data-{commit}.zip", directory)
    return directory


@pytest.fixture
def stored(tmp_path):
    return unpack_fixture("4c1e6c1", tmp_path)


def export_history(directory, export_format="jsonl"):
    arguments = "export", "--data-dir", directory, "--format", export_format
    return run_tonewatch(*arguments, env=os.environ | {"TZ": "UTC"}, check=True).stdout


def split_lines_without_minutes(text):
    """Release 0.2 counted the whole of a partly quiet second as voice in a spreadsheet."""
    return [line for line in text.splitlines() if ";Minuto;" not in line]


@pytest.mark.parametrize("export_format", ["jsonl", "csv", "spreadsheet"])
def test_the_export_equals_that_of_release_0_2(stored, export_format):
    parse = parse_json_lines if export_format == "jsonl" else split_lines_without_minutes
    expected = (stored / f"export.{export_format}").read_text()
    assert parse(export_history(stored / "data", export_format)) == parse(expected)


def test_the_settings_digests_of_release_0_2_still_match(stored):
    actions = detect_changed_settings(load_settings(None, {}, stored / "data"), 0, "")
    assert [action.id for action in actions] == ["data_dir"]


def test_a_monitor_resumes_from_release_0_2(stored, serve, talk_file, mock_server):
    directory = stored / "data"
    settings = (directory / "settings.toml").read_text().replace("STAND_IN", mock_server.host)
    token = json.loads((directory / "tokens.json").read_text())["named"][0]["token"]
    authority, rows = (
        create_client_context(directory / "authority.pem"),
        parse_json_lines(export_history(directory)),
    )
    server = serve("--input", talk_file, settings=settings)
    client = Client(f"wss://localhost:{server.port}/ws?token={token}", ssl=authority)
    assert client.wait_for("hello")["name"] == "Zoë"
    client.wait_for("estimate", bed="Room 4")
    client.receive_for(1)
    client.socket.close()
    statuses = {status["bed"]: status for status in client.get_messages("status")}
    assert statuses.keys() == {"Room 4", "Bay 2", "Bay 3"}  # Bay 1 was removed on a full disk.
    assert statuses["Room 4"]["coughs"] > 0
    alerts = {
        (a["bed"], a["cause"]) for a in client.get_messages("alert") if a["state"] == "raised"
    }
    assert alerts >= {("Room 4", "scream"), ("Bay 3", "speech")}
    assert not {cause for _, cause in alerts} & {"history_damaged", "certificate", "tokens"}
    wait_until(lambda: not list(directory.glob("history.*.*")))
    server.stop()
    current = parse_json_lines(export_history(directory))
    assert [r for r in rows if r["type"] in ("alert", "heard", "event") and r not in current] == []
    assert "cannot be read" not in (directory / "monitor.log").read_text()


def test_a_station_resumes_from_release_0_2(stored, serve, broker):
    (loss,) = json.loads((stored / "station" / "station.json").read_text())["lost"]
    client = serve("--mqtt", broker.url, command="station", subdirectory="station").connect_client()
    assert client.wait_for("alert") == loss
    assert client.get_messages("status")[-1]["lost"]


def test_a_backup_from_release_0_2_is_restored(stored):
    directory = stored / "restored"
    run_tonewatch("restore", stored / "backup.zip", "--data-dir", directory, check=True)
    expected = parse_json_lines((stored / "backup.jsonl").read_text())
    assert parse_json_lines(export_history(directory)) == expected
    for name in "settings.toml", "tokens.json", "authority-secret.pem", "set-up", "microphone":
        assert (directory / name).read_bytes() == (stored / "data" / name).read_bytes()


def test_a_monitor_resumes_from_release_0_1(tmp_path, serve, talk_file):
    directory = unpack_fixture("853f05f", tmp_path) / "data"
    token = json.loads((directory / "tokens.json").read_text())["control"]
    server = serve("--input", talk_file, "--host", "0.0.0.0")
    server.connect_client(f"/ws?token={token}").wait_for(
        "alert", bed="Room 4", cause="speech", state="raised"
    )
    server.stop()
    current = parse_json_lines(export_history(directory))
    expected = parse_json_lines((tmp_path / "export.jsonl").read_text())
    assert {row["type"] for row in expected} >= {"second", "alert", "event", "status"}
    for row in expected:
        assert any(row.items() <= candidate.items() for candidate in current), row
