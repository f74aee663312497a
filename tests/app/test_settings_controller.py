"""The requests behind the page's Settings, on a real monitor and station."""

import contextlib
import json
import sqlite3
import time
from datetime import datetime
from unittest.mock import ANY

from streamer.server.tokens import CONTROL, VIEW, grant_token
from streamer.system.tombstones import has_tombstone
from tests.support.ntfy import format_contact_toml, trigger_action
from tests.support.servers import wait_until
from tests.web.pages import write_history_with_open_alert


def send_request(client, kind, **fields):
    client.send(kind, ref=(ref := len(client.messages)), **fields)
    deadline = time.monotonic() + 30  # Heartbeats would renew a timeout for each message.
    while (message := json.loads(client.socket.recv(deadline - time.monotonic()))).get(
        "ref"
    ) != ref:
        client.messages.append(message)
    client.messages.append(message)
    return message


def get_settings(server, **headers):
    return json.loads(server.get("/settings", **headers)[1])


def test_changes_apply_immediately_are_attributed_and_leak_no_url(serve, talk_file, ntfy):
    server = serve("--input", talk_file, "--host", "0.0.0.0", "--sensitivity", "high")
    control_headers, view_headers = (
        {"Authorization": f"Bearer {grant_token(server.directory, *holder).token}"}
        for holder in (("Ann", CONTROL), ("Wall", VIEW))
    )
    control_client, view_client = (
        server.connect_client(additional_headers=headers)
        for headers in (control_headers, view_headers)
    )
    (file := server.directory / "settings.toml").write_text("reminder_seconds = 60  # by hand\n")

    hour = datetime.now().hour
    current_hours = {"visitors_hours": [f"{hour}:00-{(hour + 2) % 24}:00"]}
    assert send_request(control_client, "set_rules", values=current_hours)["bed"] == ""
    view_client.wait_for("event", event="visitors", by="schedule")
    assert get_settings(server, **control_headers)["beds"]["local"]["reminder_seconds"] == 60
    url = ntfy.get_url("hidden-topic")
    assert (
        send_request(control_client, "add_contact", name="Bob", values={"url": url})["type"]
        == "reply"
    )
    assert send_request(control_client, "test_contact", contact="Bob")["type"] == "reply"
    assert (
        send_request(control_client, "show_contact", name="Bob")["values"]["link"]
        == f"{url}?secure=false"
    )

    before = file.read_text()
    for client, kind, fields, reason in [
        (control_client, "set_rules", dict(values={"sensitivity": "low"}), "fixed by a flag"),
        (control_client, "set_rules", dict(values={"alert_noise": "yes"}), "true or false"),
        (control_client, "set_rules", dict(values={"host": "x"}), "must hold some of"),
        (control_client, "set_monitor", dict(values={"bed": " "}), "printable"),
        (control_client, "add_contact", dict(name="Bob", values={"url": url}), "already"),
        (
            control_client,
            "add_contact",
            dict(name="Cy", values={"url": url + "/hidden-topic"}),
            "ntfy",
        ),
        (control_client, "remove_contact", dict(name="Cy"), "no contact named"),
        (control_client, "pair", dict(name="wall", values={"role": "view"}), "paired already"),
        (view_client, "show_contact", dict(name="Bob"), "viewing token"),
    ]:
        assert reason in (error_reason := send_request(client, kind, **fields)["reason"])
        assert "hidden-topic" not in error_reason
    assert file.read_text() == before and before.startswith("reminder_seconds = 60  # by hand\n")
    assert view_client.get_messages("settings_changed")
    assert get_settings(server, **view_headers) == {"bed": "local", "clock": ANY}

    send_request(control_client, "set_monitor", values={"bed": "A"})
    assert view_client.wait_for("status", bed="A")["visitors_until"]
    assert [event["event"] for event in view_client.get_messages("event")].count("visitors") == 1
    published = [
        view_client.messages,
        get_settings(server, **control_headers),
        (server.directory / "monitor.log").read_text(),
    ]
    server.stop()
    with contextlib.closing(sqlite3.connect(server.directory / "history.sqlite")) as history:
        published += history.iterdump()
    assert "hidden-topic" not in str(published)
    changes = [line for line in published[3:] if line.startswith("INSERT") and "settings" in line]
    for key, by in ("reminder_seconds", "settings file"), ("beds", "Ann"), ("contacts", "Ann"):
        assert any(key in line and by in line for line in changes), changes


def test_renamed_bed_keeps_its_history_alerts_and_rules(serve, talk_file, tmp_path):
    write_history_with_open_alert(tmp_path / "data")
    server = serve("--input", talk_file)
    distress = (client := server.connect_client()).wait_for("alert", kind="distress")
    assert (
        "acknowledge it first"
        in send_request(client, "set_monitor", values={"bed": "Room 4"})["reason"]
    )
    send_request(client, "acknowledge", id=distress["id"])
    send_request(client, "test_alert")
    alert = client.get_messages("alert")[-1]
    send_request(client, "set_rules", values={"alert_noise": True})
    assert send_request(client, "set_monitor", values={"bed": "Room 4"})["type"] == "reply"
    server.connect_client().wait_for("alert", id=alert["id"], bed="Room 4")
    server.stop()
    server = serve("--input", talk_file)
    assert server.connect_client().wait_for("alert", id=alert["id"])["bed"] == "Room 4"
    assert distress["id"] in server.get("/timeline?seconds=3600")[1]
    assert get_settings(server)["beds"]["Room 4"]["alert_noise"] is True


def test_only_an_existing_microphone_can_be_selected(serve, pulse):
    pulse.start()
    pulse.add_sink("mute")
    pulse.run_pactl("set-default-source", "mute.monitor")
    pulse.play_noise()
    server = serve(env=pulse.env)
    client = server.connect_client()
    assert client.wait_for("estimate")["level_db"] == -120
    assert "bedside" in send_request(client, "list_microphones")["values"]["microphones"]
    assert (
        "no microphone is named"
        in send_request(client, "set_monitor", values={"device": "x"})["reason"]
    )
    assert send_request(client, "set_monitor", values={"device": "bedside"})["type"] == "reply"
    assert get_settings(server)["device"] == "bedside"
    wait_until(lambda: client.wait_for("estimate")["level_db"] > -100)


def test_station_edits_its_contacts_but_not_bed_rules(serve, broker, ntfy):
    settings = format_contact_toml("Ann", ntfy.get_url("ann"))
    station = serve("--mqtt", broker.url, command="station", settings=settings)
    client = station.connect_client()
    assert (
        send_request(client, "change_contact", name="Ann", values={"after_seconds": 60})["type"]
        == "reply"
    )
    assert get_settings(station)["contacts"][0]["after_seconds"] == 60
    error_reason = send_request(client, "set_rules", bed="A", values={"alert_noise": True})
    assert "its own monitor" in error_reason["reason"]


def test_a_truncated_file_refuses_changes_and_lost_contacts_are_reported_after_a_restart(
    serve, talk_file, ntfy
):
    first, second = (format_contact_toml(name, ntfy.get_url(name), 120) for name in ("Ann", "Bo"))
    server = serve("--input", talk_file, settings=first + second)
    client, file = server.connect_client(), server.directory / "settings.toml"
    for text in "", first + second[:-2], second, first:
        file.write_text(text)
        error = send_request(client, "set_rules", values={"alert_noise": True})
        assert (error["code"], file.read_text()) == ("settings_truncated", text)
    assert send_request(client, "test_contact", contact="Bo")["type"] == "reply"
    trigger_action(ntfy.get_actionable_messages("Bo")[0])
    wait_until(lambda: [c["verified"] for c in get_settings(server)["contacts"]] == [False, True])
    wait_until(lambda: '"verified_tokens":["' in (server.directory / "deliveries.json").read_text())

    server.kill()
    file.write_text(second)
    server = serve("--input", talk_file)
    server.connect_client().wait_for("alert", cause="contacts_removed", state="raised")
    server.stop()  # A restart must not clear it.
    client = (server := serve("--input", talk_file)).connect_client()
    alert = client.wait_for("alert", cause="contacts_removed", state="raised")
    assert alert["values"] == {"names": "Ann"}
    assert get_settings(server)["contacts"][0]["verified"]
    send_request(client, "renew_contact", name="Bo")
    assert has_tombstone(server.directory, ntfy.get_url("Bo"))
    assert not get_settings(server)["contacts"][0]["verified"]
    wait_until(lambda: "contacts_removed" not in server.get("/healthz")[1])
