import json
import queue
import re
import signal
import socket
import subprocess

import jinja2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.mqtt.broker import get_topic, parse_topic
from streamer.mqtt.discovery import create_discovery_messages
from tests.support.mosquitto import Mosquitto, Subscriber
from tests.support.servers import get_patched_command, wait_until

SHORT_TIMEOUTS = (
    "import streamer.mqtt.bed_connection as c\nc.HEARTBEAT_SECONDS, c.TEST_TIMEOUT_SECONDS = 0.5, 2"
)


def create_plain_certificates(directory):
    """An authority and a server's certificate with no extensions, the way Mosquitto advises."""
    for command in (
        "req -new -x509 -nodes -extensions v3_ca -subj /CN=ward -keyout ca.key -out ca.crt",
        "req -new -nodes -subj /CN=localhost -keyout server.key -out server.csr",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt",
    ):
        subprocess.run(
            ["openssl", *command.split()], cwd=directory, check=True, capture_output=True
        )
    return directory / "ca.crt", directory / "server.crt", directory / "server.key"


def test_monitor_publishes_under_the_host_name_with_a_last_will(serve, broker, talk_file):
    bed, subscriber = socket.gethostname(), Subscriber(broker)
    subscriber.client.publish(
        get_topic(bed, "request"), '{"type": "pause", "seconds": 99}', 1, True
    ).wait_for_publish()
    server = serve("--input", talk_file, "--mqtt", broker.url)
    subscriber.wait_for(get_topic(bed, "availability"), b"online")
    subscriber.wait_for(get_topic(bed, "estimate"), seq=6)
    subscriber.client.publish(get_topic(bed, "request"), "nonsense")
    subscriber.wait_for(get_topic(bed, "error"))
    server.kill()
    subscriber.wait_for(get_topic(bed, "availability"), b"offline")
    assert Subscriber(broker).wait_for(get_topic(bed, "availability"), b"offline").retain


def test_station_shows_and_acknowledges_alerts_and_detects_a_silent_monitor(
    serve, broker, talk_file
):
    monitor = serve("--input", talk_file, "--mqtt", broker.url, "--bed", "Bay 1/+#")
    monitor_client = monitor.connect_client()
    monitor_client.wait_for("estimate")
    monitor_client.send("test_alert")
    alert = monitor_client.wait_for("alert")
    station_client = serve(
        "--mqtt", broker.url, command="station", subdirectory="station"
    ).connect_client()
    assert station_client.wait_for("alert") == alert
    station_client.send("acknowledge", id=alert["id"], ref=7)
    monitor_client.wait_for("alert", state="acknowledged", by="station")
    station_client.wait_for("alert", state="cleared")
    station_client.wait_for("reply", ref=7)
    station_client.send("remove_bed", ref=8)
    assert "has disconnected" in station_client.wait_for("error", ref=8)["reason"]
    monitor.process.send_signal(signal.SIGSTOP)
    station_client.wait_for("status", 20, bed="Bay 1/+#", state="fault", lost=True)
    loss_alert = station_client.wait_for("alert", kind="technical")
    station_client.send("pause", bed="Bay 1/+#", seconds=5)
    assert "out of reach" in station_client.wait_for("error")["reason"]
    monitor.process.send_signal(signal.SIGCONT)
    station_client.wait_for("alert", id=loss_alert["id"], state="cleared")
    station_client.wait_for("estimate")
    assert monitor.stop() == 0
    station_client.wait_for("status", 3, lost=True)
    station_client.send("remove_bed", bed="Bay 1/+#")
    station_client.wait_for("event", event="removed")


def test_broker_outage_loses_no_alert_and_does_not_affect_the_monitor(serve, broker, talk_file):
    monitor_client = serve("--input", talk_file, "--mqtt", broker.url).connect_client()
    station_client = serve(
        "--mqtt", broker.url, command="station", subdirectory="station"
    ).connect_client()
    station_client.wait_for("estimate")
    broker.stop()
    assert "out of reach" in station_client.wait_for("notice")["notice"]
    wait_until(
        lambda: "broker" in (monitor_client.wait_for("status", state="listening")["reason"] or "")
    )
    monitor_client.send("test_alert")
    alert = monitor_client.wait_for("alert")
    monitor_client.wait_for("estimate")
    broker.start()
    station_client.wait_for("alert", id=alert["id"], state="raised")
    sequence_numbers = [estimate["seq"] for estimate in monitor_client.get_messages("estimate")]
    assert sequence_numbers == list(range(sequence_numbers[0], sequence_numbers[-1] + 1))


def test_two_monitors_with_one_name_are_shown_separately(serve, broker, talk_file):
    station_client = serve(
        "--mqtt", broker.url, command="station", subdirectory="station"
    ).connect_client()
    monitor_clients, test_alerts = [], []
    for directory in "ab":
        monitor = serve(
            "--input", talk_file, "--mqtt", broker.url, "--bed", "Bay", subdirectory=directory
        )
        monitor_clients.append(monitor_client := monitor.connect_client())
        monitor_client.send("test_alert")
        test_alerts.append(
            station_client.wait_for("alert", id=monitor_client.wait_for("alert", test=True)["id"])
        )
    assert (test_alerts[0]["bed"], test_alerts[1]["bed"][:5]) == ("Bay", "Bay (")

    def get_clashing_beds():
        station_client.receive_for(0.1)
        return {
            alert["bed"]
            for alert in station_client.get_messages("alert")
            if alert["cause"] == "name_clash"
        }

    wait_until(lambda: get_clashing_beds() == {alert["bed"] for alert in test_alerts})
    station_client.send("pause", bed=test_alerts[1]["bed"], seconds=60)
    station_client.wait_for("reply", bed=test_alerts[1]["bed"])
    monitor_clients[1].wait_for("status", state="paused")
    assert "paused" not in [message.get("state") for message in monitor_clients[0].receive_for(0.5)]
    assert {alert["state"] for alert in station_client.get_messages("alert")} == {"raised"}


def test_stale_will_does_not_leave_a_bed_unavailable(serve, broker, broker_proxy, talk_file):
    subscriber, availability = Subscriber(broker), get_topic("a", "availability")
    serve("--input", talk_file, "--mqtt", broker_proxy.url, "--bed", "a")
    subscriber.wait_for(get_topic("a", "estimate"), seq=1)
    broker_proxy.drop_client_connection()
    subscriber.wait_for(availability, b"online")
    broker_proxy.close_stale_connections()
    with pytest.raises(queue.Empty):
        subscriber.wait_for(availability, b"offline", timeout_seconds=1)
    subscriber.client.publish(availability, "offline", 1, True)  # Like a duplicate's will.
    subscriber.wait_for(availability, b"online")


def test_disconnected_station_sends_one_notice_and_reconciles(
    serve, broker, broker_proxy, talk_file
):
    monitor = serve("--input", talk_file, "--mqtt", broker.url, "--bed", "a")
    monitor_client = monitor.connect_client()
    station = serve("--mqtt", broker_proxy.url, command="station", subdirectory="station")
    (station_client := station.connect_client()).wait_for("estimate")
    monitor_client.send("test_alert")
    old_alert = station_client.wait_for("alert")
    station_client.wait_for("route", route="mqtt", ok=True)
    assert old_alert["id"] in station.get("/timeline")[1]
    broker_proxy.disconnect()
    monitor_client.send("new_patient", erase=True)
    assert "No alert can reach this station" in station_client.wait_for("notice")["notice"]
    station_client.wait_for("status", state="fault", lost=True)
    broker_proxy.is_connected = True
    station_client.wait_for("event", event="new_patient")
    station_client.wait_for("estimate")
    assert {alert["id"] for alert in station_client.get_messages("alert")} == {old_alert["id"]}
    assert old_alert["id"] not in station.get("/timeline")[1]
    monitor.kill()
    station_client.wait_for("status", lost=True)
    assert old_alert["id"] not in station.get("/timeline")[1]  # Nor in the station's cache.


def test_station_persists_its_beds_and_pending_acknowledgements(serve, broker, talk_file):
    monitor_options = ("--input", talk_file, "--mqtt", broker.url, "--bed", "a")
    short_timeout = get_patched_command(
        "import streamer.station.monitors as m; m.MONITOR_TIMEOUT_SECONDS = 0.5"
    )
    monitor = serve(*monitor_options)
    station = serve("--mqtt", broker.url, command="station", subdirectory="station")
    (station_client := station.connect_client()).wait_for("estimate")
    station_client.send("test_alert")
    alert = station_client.wait_for("alert")
    monitor.kill()
    station_client.wait_for("status", lost=True)
    station_client.send("acknowledge", id=alert["id"])
    station_client.wait_for("alert", id=alert["id"], state="acknowledged", by="station")
    roster = station.directory / "station.json"
    wait_until(lambda: json.loads(roster.read_text())["beds"]["a"])
    station.kill()
    # Keep only the bed's name, not the alert for its loss.
    roster.write_text(json.dumps(json.loads(roster.read_text()) | {"lost": []}))
    broker.stop()
    broker.start()
    station_client = serve(
        "--mqtt", broker.url, command="station", subdirectory="station", program=short_timeout
    ).connect_client()
    station_client.wait_for("alert", bed="a", cause="monitor_silent")
    serve(*monitor_options).connect_client().wait_for(
        "alert", 30, id=alert["id"], state="acknowledged", by="station"
    )
    station_client.wait_for("alert", id=alert["id"], state="cleared")
    assert "raised" not in [
        a["state"] for a in station_client.get_messages("alert") if a["id"] == alert["id"]
    ]


def test_credentials_tls_and_the_documented_access_list(serve, tmp_path, talk_file, pytestconfig):
    authority, cert, key = create_plain_certificates(tmp_path)
    (tmp_path / "acl").write_text(
        re.search(r"```acl\n(.*?)```", (pytestconfig.rootpath / "docs/ward.md").read_text(), re.S)[
            1
        ]
    )
    (tmp_path / "passwords").write_text("bay1:p@ss\nstation:other\n")
    subprocess.run(["mosquitto_passwd", "-U", tmp_path / "passwords"], check=True)
    broker = Mosquitto(
        tmp_path,
        f"certfile {cert}\nkeyfile {key}\npassword_file "
        f"{tmp_path}/passwords\nacl_file {tmp_path}/acl",
    )

    servers = {}

    def start_server(login, *arguments, **options):
        settings = f'mqtt = "mqtts://{login}@localhost:{broker.port}"\nmqtt_ca = "{authority}"'
        server = serve(
            *arguments, settings=settings, program=get_patched_command(SHORT_TIMEOUTS), **options
        )
        servers[server.directory.name] = server
        return server.connect_client()

    try:
        monitor_client = start_server("bay1:p%40ss", "--input", talk_file, "--bed", "bay1")
        refused = start_server(
            "bay1:p%40ss", "--input", talk_file, "--bed", "Bay 1", subdirectory="refused"
        )
        refused.send("test_alert")
        station_client = start_server("station:other", command="station", subdirectory="station")
        station_client.wait_for("estimate")
        assert servers["station"].get("/report?bed=bay1")[0] == 200
        station_client.send("pause", bed="bay1", seconds=5)
        monitor_client.wait_for("status", state="paused")
        unauthorized = start_server("bay1:guess", "--input", talk_file, subdirectory="wrong")
        wait_until(lambda: "authorized" in (unauthorized.wait_for("status")["reason"] or ""))
        assert '"detail_code": "broker_password"' in json.dumps(unauthorized.messages)
        log = tmp_path / "wrong" / "monitor.log"
        wait_until(lambda: log.exists() and "authorized" in log.read_text())
        assert "guess" not in json.dumps(unauthorized.messages) + log.read_text()
        assert "tonewatch/Bay 1/#" in refused.wait_for("alert", cause="broker_refuses")["reason"]
        wait_until(lambda: refused.receive_for(0.1) is not None and refused.get_messages("route"))
        assert not refused.get_messages("route")[0]["ok"]
        with (tmp_path / "acl").open("a") as acl:
            acl.write("user bay1\ntopic readwrite tonewatch/Bay 1/#\n")
        broker.process.send_signal(signal.SIGHUP)
        refused.wait_for("alert", cause="broker_refuses", state="cleared")
        station_client.wait_for("alert", bed="Bay 1", test=True)
    finally:
        broker.stop()


def test_home_assistant_discovery_is_republished_and_its_templates_render(serve, broker, talk_file):
    subscriber = Subscriber(broker)
    serve("--input", talk_file, "--mqtt", broker.url, "--bed", "Bay 1")
    subscriber.wait_for("tonewatch/Bay 1/estimate")
    states = {}
    for name in create_discovery_messages("Bay 1"):
        assert re.fullmatch(r"homeassistant/\w+/[\w-]+/[\w-]+/config", name, re.ASCII)
        subscriber.client.publish("homeassistant/status", "online")
        config = json.loads(subscriber.wait_for(name).payload)
        if name.split("/")[1] in ("button", "event"):  # These have no lasting state.
            continue
        state = Subscriber(broker).wait_for(config["state_topic"]).payload.decode()
        if "value_template" in config:
            state = jinja2.Template(config["value_template"]).render(value_json=json.loads(state))
        states[config["name"]] = state
    assert re.fullmatch(r"\d+|None", states.pop("Distress"))
    assert states.pop("Emotion").islower()
    assert (states.pop("Cause"), states.pop("Coughs").isdigit()) == ("none", True)
    assert (states.pop("Privacy pause"), states.pop("Visitors or TV")) == ("OFF", "OFF")
    assert states.pop("Sensitivity") == "normal"
    assert states == {"Distress alert": "OFF", "Technical alert": "OFF", "Connection": "online"}


@given(st.text(min_size=1))
def test_any_bed_name_is_one_topic_level(bed):
    assert not set("+#") & set(get_topic(bed, "alert"))
    assert parse_topic(get_topic(bed, "alert")) == (bed, "alert")
