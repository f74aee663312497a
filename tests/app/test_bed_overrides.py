"""The primary bed's overrides when the settings rename it."""

import socket
from pathlib import Path

import pytest

from streamer.config.settings import load_settings
from tests.app.test_settings_controller import get_settings, send_request

HOST = socket.gethostname()
MQTT = 'mqtt = "mqtt://127.0.0.1"\n'


def format_bed_table(name, sensitivity="high"):
    return f'[beds."{name}"]\nsensitivity = "{sensitivity}"\n'


@pytest.mark.parametrize(
    ("previous_name", "text", "sensitivity", "orphaned_table"),
    [
        ("local", MQTT + format_bed_table("local"), "high", None),
        (HOST, format_bed_table(HOST), "high", None),
        (HOST, f'bed = "{HOST}"\n' + MQTT + format_bed_table("local"), "high", None),
        ("old-host", MQTT + format_bed_table("local"), "high", None),
        ("old-host", MQTT + format_bed_table("old-host"), "normal", "old-host"),
        ("local", MQTT + format_bed_table("local") + format_bed_table(HOST, "low"), "low", "local"),
        (HOST, 'bed = "A"\n' + MQTT + format_bed_table("local"), "normal", "local"),
        ("A", 'bed = "B"\n' + format_bed_table("A") + format_bed_table("B"), "high", None),
        ("A", 'bed = "B"\n' + format_bed_table("local"), "normal", None),
    ],
    ids=range(9),
)
def test_overrides_follow_a_rename_or_are_reported_as_orphaned(
    previous_name, text, sensitivity, orphaned_table
):
    settings = load_settings(Path("settings.toml"), {}, Path(), text)
    assert settings.get_bed_settings(settings.primary_bed).sensitivity == sensitivity
    assert settings.find_orphaned_table(previous_name) == orphaned_table
    assert settings.get_bed_settings("a sender").sensitivity == "normal"


def test_overrides_survive_mqtt_and_page_renames_but_a_manual_rename_alerts(
    serve, talk_file, broker
):
    server = serve("--input", talk_file, "--mqtt", broker.url, settings=format_bed_table("local"))
    send_request(client := server.connect_client(), "set_rules", values={"alert_noise": True})
    rules = get_settings(server)["beds"][HOST]
    assert (rules["sensitivity"], rules["alert_noise"]) == ("high", True)
    send_request(client, "set_monitor", values={"bed": "Room 4"})
    assert get_settings(server)["beds"] == {"Room 4": rules}
    assert "rules_left_behind" not in str(client.messages)
    server.stop()
    alert = (
        serve("--input", talk_file, "--bed", "B")
        .connect_client()
        .wait_for("alert", kind="technical")
    )
    assert (alert["bed"], alert["values"]) == ("B", {"table": "Room 4"})
