"""Real monitors and stations, notifying through a real ntfy server."""

import asyncio
import json
import re
import time

from streamer.mqtt.wire import RECORD_LEVEL, get_history_topic
from streamer.notifications.transports.base import Notification
from streamer.notifications.transports.http import send_request
from streamer.notifications.transports.ntfy import NtfyTransport
from streamer.protocol.times import parse_time
from tests.support.mosquitto import Subscriber
from tests.support.notifications import get_scream_command, trigger_scream
from tests.support.ntfy import format_contact_toml, trigger_action
from tests.support.servers import get_error_line, get_free_port, run_tonewatch, wait_until


def start_monitor(serve, talk_file, settings, *arguments, **options):
    server = serve(
        "--input", talk_file, *arguments, settings=settings, program=get_scream_command(), **options
    )
    return server, server.connect_client()


def start_station(serve, broker, ntfy, grace_seconds=60):
    settings = format_contact_toml("Desk", ntfy.get_url("desk"))
    options = dict(
        command="station",
        subdirectory="station",
        settings=settings,
        program=get_scream_command(grace_seconds),
    )
    station = serve("--mqtt", broker.url, **options)
    return station, station.connect_client()


def test_contacts_are_notified_in_order_and_the_button_acknowledges_as_its_contact(
    serve, ntfy, talk_file
):
    settings = format_contact_toml("Ann", ntfy.get_url("ann")) + format_contact_toml(
        "Zoë", ntfy.get_url("zoe"), 2
    )
    server, client = start_monitor(
        serve, talk_file, settings, "--bed", "Sala <4>", env={"TZ": "XYZ-9"}
    )
    alert = trigger_scream(client)
    client.wait_for("delivery", id=alert["id"], contact="Ann", ok=True)
    second = client.wait_for("delivery", id=alert["id"], contact="Zoë", ok=True)
    assert parse_time(second["time"]) - parse_time(alert["time"]) >= 2
    (push,) = ntfy.get_actionable_messages("zoe")
    local = time.strftime("%H:%M", time.gmtime(parse_time(alert["since"]) + 9 * 3600))
    assert (push["priority"], push["title"]) == (5, "Distress: Sala <4>")
    assert push["message"] == f"A scream was heard for 1 s. ({local} XYZ)"

    trigger_action(push)
    client.wait_for("alert", id=alert["id"], state="acknowledged", by="Zoë")
    wait_until(lambda: ntfy.get_message_texts("ann")[-1] == "Zoë has taken this alert.")
    alert_push, cleared, withdrawal = ntfy.get_events("ann")
    assert (cleared["event"], cleared["sequence_id"]) == (
        "message_clear",
        alert_push["sequence_id"],
    )
    assert withdrawal["priority"] == 2
    log = json.loads(server.get("/timeline")[1])["log"]
    assert re.findall(r"Sent to (\w+)", log) == ["Ann", "Zoë"]

    # The old reply is still on the server, and must not acknowledge the new occurrence.
    trigger_scream(client)
    trigger_action(wait_until(lambda: ntfy.get_actionable_messages("ann")[1:])[0])
    client.wait_for("alert", state="acknowledged", by="Zoë", last_by="Ann")
    stored = b"".join(
        p.read_bytes() for p in server.directory.iterdir() if p.name != "settings.toml"
    )
    assert f":{ntfy.port}" not in json.dumps(client.messages) + stored.decode(errors="ignore")


def test_escalation_survives_a_kill_and_a_reply_during_the_downtime_stops_it(
    serve, ntfy, talk_file
):
    settings = "".join(
        format_contact_toml(name, ntfy.get_url(name), after) for name, after in [("a", 0), ("b", 3)]
    )

    def kill_after_first_delivery(server, client):
        alert = trigger_scream(client)
        log_path = server.directory / "deliveries.json"
        expected_text = f'"told":["local/{alert["id"]}'
        wait_until(lambda: log_path.exists() and expected_text in log_path.read_text())
        server.kill()
        return time.monotonic()

    server, client = start_monitor(serve, talk_file, settings)
    killed_at = kill_after_first_delivery(server, client)
    trigger_action(ntfy.get_actionable_messages("a")[0])
    wait_until(lambda: time.monotonic() > killed_at + 3)
    server, client = start_monitor(serve, talk_file, settings)
    wait_until(lambda: ntfy.get_message_texts("a")[-1] == "a has taken this alert.")
    wait_until(lambda: "by a" in json.loads(server.get("/timeline")[1])["log"])
    assert not ntfy.get_events("b")

    client.send("new_patient")
    client.wait_for("reply", request="new_patient")
    kill_after_first_delivery(server, client)
    start_monitor(serve, talk_file, settings)
    wait_until(lambda: ntfy.get_actionable_messages("b"))
    assert len(ntfy.get_actionable_messages("a")) == 2


def test_an_outage_raises_a_fault_and_only_unacknowledged_alerts_are_sent_afterwards(
    serve, ntfy, talk_file, mock_server
):
    settings = format_contact_toml("Ann", ntfy.get_url("ann")) + format_contact_toml(
        "Bo", f"json://{mock_server.host}", 600
    )
    ntfy.stop()
    server, client = start_monitor(serve, talk_file, settings)
    acknowledged = trigger_scream(client)
    fault_alert = client.wait_for("alert", cause="contact", state="raised")
    assert fault_alert["reason"] == "No notification can reach Ann: connection refused."
    client.wait_for("delivery", id=acknowledged["id"], contact="Bo", ok=True)
    client.send("new_patient")
    unacknowledged = trigger_scream(client)
    client.wait_for("delivery", id=unacknowledged["id"], contact="Bo", ok=True)
    server.kill()
    server, client = start_monitor(serve, talk_file, settings)
    fault_alert = client.wait_for("alert", cause="contact", state="raised")
    ntfy.start()
    client.wait_for("alert", timeout_seconds=30, id=fault_alert["id"], state="cleared")
    (push,) = ntfy.get_actionable_messages("ann")
    trigger_action(push)
    client.wait_for("alert", id=unacknowledged["id"], state="acknowledged", by="Ann")
    assert mock_server.host not in (server.directory / "monitor.log").read_text()


def test_a_private_server_accepts_sends_concurrent_with_anonymous_requests(ntfy):
    ntfy.run_admin_command("user", "add", "pi", NTFY_PASSWORD="secret")
    ntfy.run_admin_command("access", "pi", "ward", "read-write")
    ntfy.run_admin_command("access", "everyone", "ward", "read-only")
    token = re.search(r"tk_\w+", ntfy.run_admin_command("token", "add", "pi"))[0]
    transport = NtfyTransport(ntfy.get_url("ward", f"{token}@"))

    async def send_with_anonymous_requests(text):
        anonymous_requests = (
            send_request("POST", f"http://127.0.0.1:{ntfy.port}/other") for _ in range(3)
        )
        await asyncio.gather(
            transport.send_notification(Notification("Bed", text, "urgent")), *anonymous_requests
        )

    for text in "abcdefgh":
        asyncio.run(send_with_anonymous_requests(text))
    assert ntfy.get_message_texts("ward") == list("abcdefgh")


def test_a_test_alert_reports_each_contacts_result_on_a_private_server(serve, ntfy, talk_file):
    ntfy.run_admin_command("user", "add", "pi", NTFY_PASSWORD="p@ss:1")
    ntfy.run_admin_command("access", "pi", "ward*", "read-write")
    ntfy.run_admin_command("access", "everyone", "ward*", "read-only")
    ntfy.run_admin_command("access", "everyone", "ward1-reply", "write-only")
    token = re.search(r"tk_\w+", ntfy.run_admin_command("token", "add", "pi"))[0]
    settings = (
        format_contact_toml("Good", ntfy.get_url("ward1", "pi:p%40ss%3A1@"), 600)
        + format_contact_toml("No button", ntfy.get_url("ward2", f"{token}@"))
        + format_contact_toml("Wrong", ntfy.get_url("ward3", "pi:guess@"))
        + format_contact_toml("Gone", f"ntfy://127.0.0.1:{get_free_port()}/ward4")
    )
    _, client = start_monitor(serve, talk_file, settings)
    client.send("test_alert")
    routes = client.wait_for("reply")["routes"]
    while len(client.get_messages("route")) < 4:
        client.wait_for("route")
    results = {route["contact"]: route["reason"] for route in client.get_messages("route")}
    assert results.keys() == {route["contact"] for route in routes}
    assert results["Good"] is None
    assert "button will not work" in results["No button"]
    assert "refused the password" in results["Wrong"]
    assert "connection refused" in results["Gone"]
    (push,) = ntfy.get_actionable_messages("ward1")
    assert "pi:" not in json.dumps(push) and "headers" not in push["actions"][0]
    trigger_action(push)
    client.wait_for("alert", test=True, state="cleared", by="Good")

    client.send("test_contact", contact="Good", ref=1)
    client.wait_for("reply", ref=1)
    assert any("test of your notifications" in text for text in ntfy.get_message_texts("ward1"))
    for name, cause in ("Gone", "connection refused"), ("Nobody", "no contact named"):
        client.send("test_contact", contact=name, ref=name)
        assert cause in client.wait_for("error", ref=name)["reason"]


def test_a_station_notifies_of_distress_a_killed_monitor_and_a_lost_broker(
    serve, ntfy, broker, talk_file
):
    _, station_client = start_station(serve, broker, ntfy, grace_seconds=1)
    monitor, monitor_client = start_monitor(
        serve, talk_file, "", "--mqtt", broker.url, "--bed", "Bay 1"
    )
    station_client.wait_for("estimate")
    station_client.send("test_alert")
    assert station_client.wait_for("reply")["routes"] == [{"route": "mqtt"}, {"route": "station"}]
    while len(station_client.get_messages("route")) < 3:
        station_client.wait_for("route")
    assert {
        (m["route"], m["ok"], "station" in m) for m in station_client.get_messages("route")
    } == {
        ("mqtt", True, False),
        ("station", True, False),
        ("contact", True, True),
    }
    trigger_scream(monitor_client)
    trigger_action(wait_until(lambda: ntfy.get_actionable_messages("desk", "Distress: Bay 1"))[0])
    for client in monitor_client, station_client:
        client.wait_for("alert", kind="distress", state="acknowledged", by="Desk")

    monitor.kill()
    (push,) = wait_until(lambda: ntfy.get_actionable_messages("desk", "Technical"))
    assert "monitor is offline" in push["message"]
    trigger_action(push)
    station_client.wait_for("alert", cause="monitor_offline", state="acknowledged", by="Desk")
    broker.stop()
    (push,) = wait_until(lambda: ntfy.get_actionable_messages("desk", "Technical")[1:])
    assert "No alert can reach this station" in push["message"]


def test_an_invalid_url_is_rejected_at_startup_without_being_printed(tmp_path):
    for url in "ntfy://127.0.0.1/hunter2/x", "nosuch://hunter2":
        (config := tmp_path / "ward.toml").write_text(format_contact_toml("Ann", url))
        line = get_error_line(
            run_tonewatch("serve", "--no-microphone", "--port", 0, "--config", config)
        )
        assert "contact 'Ann'" in line and "hunter2" not in line


def test_a_recovered_contact_clears_its_fault_and_is_not_notified_of_it(serve, ntfy, talk_file):
    ntfy.stop()
    settings = format_contact_toml("Ann", ntfy.get_url("ann"))
    client = serve(
        "--input", talk_file, settings=settings, program=get_scream_command(grace_seconds=0)
    ).connect_client()
    client.send("test_contact", contact="Ann")
    fault_alert = client.wait_for("alert", cause="contact", state="raised")
    ntfy.start()
    client.wait_for("alert", timeout_seconds=30, id=fault_alert["id"], state="cleared")
    alert = trigger_scream(client)
    client.wait_for("delivery", id=alert["id"])
    probe, alert_push = ntfy.get_message_texts("ann")
    assert "Now they can" in probe and alert_push.startswith("A scream was heard for 1 s.")


def test_a_station_skips_an_alert_that_was_acknowledged_during_a_broker_outage(
    serve, ntfy, broker, broker_proxy, talk_file
):
    _, station_client = start_station(serve, broker, ntfy)
    _, monitor_client = start_monitor(
        serve, talk_file, "", "--mqtt", broker_proxy.url, "--bed", "Bay 1"
    )
    station_client.wait_for("estimate")
    broker_proxy.disconnect()
    broker_proxy.drop_client_connection()
    while {"broker"} != {
        problem["code"] for problem in monitor_client.wait_for("status")["problems"]
    }:
        pass
    acknowledged = trigger_scream(monitor_client)
    for _ in range(20):  # Queued between the alert and its acknowledgement.
        monitor_client.send("missed_event")
        monitor_client.wait_for("reply", request="missed_event")
    monitor_client.send("acknowledge", id=acknowledged["id"])
    monitor_client.wait_for("alert", id=acknowledged["id"], state="acknowledged")
    broker_proxy.is_connected = True
    station_client.wait_for("alert", id=acknowledged["id"], state="acknowledged")
    monitor_client.send("test_alert")
    station_client.wait_for("route", contact="Desk")
    assert [event["title"] for event in ntfy.get_events("desk")] == ["Test: Bay 1"]


def test_a_restarted_station_does_not_withdraw_the_alert_of_an_offline_monitor(
    serve, ntfy, broker, talk_file
):
    station, station_client = start_station(serve, broker, ntfy, grace_seconds=0)
    monitor, _ = start_monitor(serve, talk_file, "", "--mqtt", broker.url, "--bed", "Bay 1")
    station_client.wait_for("estimate")
    monitor.kill()
    fault_alert = station_client.wait_for("alert", cause="monitor_offline")
    for name, text in ("station.json", fault_alert["id"]), ("deliveries.json", '"told":["Bay'):
        path = station.directory / name
        wait_until(lambda: path.exists() and text in path.read_text())  # noqa: B023
    station.kill()
    _, station_client = start_station(serve, broker, ntfy)
    station_client.wait_for("alert", id=fault_alert["id"], state="raised")
    trigger_action(ntfy.get_actionable_messages("desk")[0])
    station_client.wait_for("alert", id=fault_alert["id"], state="acknowledged", by="Desk")
    wait_until(lambda: ntfy.get_message_texts("desk")[1:] == ["Desk has taken this alert."])


def test_a_stations_deliveries_and_offline_alerts_are_stored_in_the_patients_record(
    serve, ntfy, broker, talk_file
):
    station, station_client = start_station(serve, broker, ntfy, grace_seconds=0)
    monitor_arguments = "", "--mqtt", broker.url, "--bed", 'Baía "1/2"'
    monitor, monitor_client = start_monitor(serve, talk_file, *monitor_arguments)
    station_client.wait_for("estimate")
    trigger_scream(monitor_client)
    wait_until(lambda: "Sent to Desk" in json.loads(monitor.get("/timeline")[1])["log"])
    monitor.kill()
    station_client.wait_for(
        "delivery", id=station_client.wait_for("alert", cause="monitor_offline")["id"]
    )
    monitor, monitor_client = start_monitor(serve, talk_file, *monitor_arguments)
    wait_until(lambda: station.get("/report")[1].count("Sent to Desk") == 2)
    assert "This monitor is offline" in station.get("/report")[1]
    assert "monitor_offline" in monitor.get("/export")[1]

    monitor_client.send("new_patient", erase=True)
    monitor_client.wait_for("reply", request="new_patient")
    for record in "the last patient's", None:
        late_delivery = dict(type="delivery", bed="x", time="2030-01-01T00:00:00Z", id="1", ok=True)
        note = {"record": record, "delivery": late_delivery | {"contact": str(record)}}
        sender = Subscriber(broker).client
        sender.publish(
            get_history_topic(monitor_arguments[-1], RECORD_LEVEL), json.dumps(note), 1
        ).wait_for_publish()
    export_path = "/export?from=2029-12-31T12:00Z&to=2030-01-01T12:00Z"
    wait_until(lambda: "None" in monitor.get(export_path)[1])
    assert "patient" not in monitor.get(export_path)[1] and "Desk" not in station.get("/export")[1]
