"""Home Assistant's commands. tests/benchmarks/home_assistant.py sends them from the real one."""

import json
import time

import pytest

from streamer.errors import TonewatchError
from streamer.mqtt.controls import VISITORS_SECONDS, parse_command
from streamer.protocol.messages import Status
from tests.support.mosquitto import Subscriber


def test_commands_reach_one_bed_and_a_retained_one_is_ignored(serve, broker, talk_file):
    publish = (subscriber := Subscriber(broker)).client.publish
    publish("tonewatch/A%2F1/set/pause", "ON", 1, True).wait_for_publish()
    server = serve("--input", talk_file, "--mqtt", broker.url, "--bed", "A/1")
    client = server.connect_client()
    server.connect_sender("B").socket.send(bytes(20_000))
    subscriber.wait_for("tonewatch/A%2F1/estimate")
    client.send("test_alert", bed="A/1")
    client.wait_for("alert", bed="A/1")
    for control, payload in ("pause", "1"), ("acknowledge", "PRESS"), ("visitors", "ON"):
        publish(f"tonewatch/A%2F1/set/{control}", payload)
    client.wait_for("alert", bed="A/1", state="acknowledged", by="Home Assistant")
    client.wait_for("event", bed="A/1", event="visitors", seconds=VISITORS_SECONDS)
    publish("tonewatch/A%2F1/set/sensitivity", "high")
    client.wait_for("status", bed="A/1", sensitivity="high", state="listening")
    assert not any(status["paused_until"] for status in client.get_messages("status"))
    assert not any(s["visitors_until"] for s in client.get_messages("status") if s["bed"] == "B")
    publish("tonewatch/A%2F1/set/pause", "ON")
    client.wait_for("status", bed="A/1", state="paused")
    assert "does not accept b'1'" in (server.directory / "monitor.log").read_text()


def test_turning_a_switch_on_never_shortens_its_mode():
    def parse_with_remaining(seconds, payload):
        until = time.time() + seconds
        status = Status(bed="A", time=0, state="listening", visitors_until=until)
        return parse_command("visitors", payload, status)

    assert parse_with_remaining(VISITORS_SECONDS + 60, b"ON") is None
    assert parse_with_remaining(60, b"ON").seconds == VISITORS_SECONDS
    assert parse_with_remaining(VISITORS_SECONDS + 60, b"OFF").seconds == 0


@pytest.mark.parametrize("control", ["acknowledge", "pause", "new_patient"])
def test_a_request_is_no_command(control):
    payload = json.dumps({"type": "new_patient", "erase": True}).encode()
    with pytest.raises(TonewatchError, match="does not accept"):
        parse_command(control, payload, Status(bed="A", time=0, state="listening"))
