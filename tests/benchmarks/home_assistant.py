"""A real Home Assistant, with the access list and the automation of docs/home-assistant.md."""

import json
import re
import subprocess
import textwrap
from pathlib import Path

import numpy as np
import pytest

from tests.support.mosquitto import Mosquitto
from tests.support.servers import get_free_port, wait_until
from tests.support.sounds import create_noise, synthesize_speech, to_pcm, write_wav

ROOT = Path(__file__).parents[2]
BLOCKS = dict(
    re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/home-assistant.md").read_text(), re.S)
)
TELEVISION = "media_player.television"
PAUSE, VISITORS = (f"switch.tonewatch_mum_{name}" for name in ("privacy_pause", "visitors_or_tv"))
SENSITIVITY = "select.tonewatch_mum_sensitivity"


class HomeAssistant:
    def __init__(self, directory):
        directory.mkdir()
        self._directory, self.log_path = directory, directory / "log"
        (directory / "configuration.yaml").write_text(
            f"http:\n  server_host: 127.0.0.1\n  server_port: {get_free_port()}\n"
            f"automation:\n  -\n{textwrap.indent(BLOCKS['yaml'], '    ')}"
        )
        self.start()

    def start(self):
        python = ROOT / ".venv-home-assistant/bin/python"
        command = [python, "-P", ROOT / "tests/support/home_assistant_process.py", self._directory]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with self.log_path.open("a") as log:
            self._process = subprocess.Popen(command, **pipes, stderr=log, text=True)

    def stop(self):
        self._process.communicate(timeout=60)

    def execute_command(self, *command):
        print(json.dumps(command), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        assert line, self.log_path.read_text()
        return json.loads(line)

    def call_action(self, action, entity_id, **data):
        self.execute_command("call", action, {"entity_id": entity_id, **data})

    def wait_for(self, entity_id, **fields):
        wait_until(lambda: fields.items() <= self.execute_command().get(entity_id, {}).items(), 30)


@pytest.fixture
def broker(tmp_path):
    others = (
        "\nuser Mum\ntopic readwrite tonewatch/Dad/#\nuser station\ntopic readwrite tonewatch/#\n"
    )
    (tmp_path / "acl").write_text(BLOCKS["acl"] + others)
    (tmp_path / "passwords").write_text("Mum:secret\nstation:secret\nhomeassistant:secret\n")
    subprocess.run(["mosquitto_passwd", "-U", tmp_path / "passwords"], check=True)
    server = Mosquitto(tmp_path, f"password_file {tmp_path}/passwords\nacl_file {tmp_path}/acl")
    yield server
    server.stop()


@pytest.fixture
def home(tmp_path, broker):
    home = HomeAssistant(tmp_path / "home-assistant")
    login = {"username": "homeassistant", "password": "secret"}
    home.execute_command("add_broker", {"broker": "127.0.0.1", "port": broker.port, **login})
    yield home
    home.stop()


def test_controls(serve, broker, home, tmp_path):
    def get_url(user):
        return broker.url.replace("//", f"//{user}:secret@")

    room = write_wav(tmp_path / "room.wav", create_noise(400))
    arguments = "--input", room, "--bed", "Mum", "--mqtt", get_url("Mum")
    monitor = serve(*arguments)
    station = serve("--mqtt", get_url("station"), command="station", subdirectory="station")
    client = station.connect_client()
    home.wait_for(PAUSE, state="off")

    speech = np.concatenate([create_noise(5), synthesize_speech(), create_noise(20)])
    sender = monitor.connect_sender("Dad")
    home.wait_for("switch.tonewatch_dad_privacy_pause", state="off")
    sender.socket.send(to_pcm(speech).tobytes())
    home.wait_for("event.tonewatch_dad_heard", event_type="talk")

    client.send("test_alert", bed="Mum")
    client.wait_for("alert", bed="Mum", test=True, state="raised")
    home.call_action("button.press", "button.tonewatch_mum_acknowledge")
    client.wait_for("alert", bed="Mum", state="acknowledged", by="Home Assistant")

    for television, visitors in ("off", "off"), ("playing", "on"), ("paused", "on"), ("off", "off"):
        home.execute_command("set_state", TELEVISION, television)
        home.wait_for(VISITORS, state=visitors)
    client.send("visitors", bed="Mum", seconds=3)
    home.wait_for(VISITORS, state="on")
    home.wait_for(VISITORS, state="off")

    home.call_action("switch.turn_on", PAUSE)
    client.wait_for("status", bed="Mum", state="paused")
    home.call_action("select.select_option", SENSITIVITY, option="high")
    home.wait_for(SENSITIVITY, state="high")
    home.wait_for("select.tonewatch_dad_sensitivity", state="normal")
    home.wait_for("switch.tonewatch_dad_privacy_pause", state="off")

    monitor.kill()
    home.wait_for(PAUSE, state="unavailable")
    serve(*arguments)
    home.wait_for(PAUSE, state="on")
    home.stop()
    home.start()
    home.wait_for(PAUSE, state="on")
    home.wait_for(SENSITIVITY, state="high")
    broker.stop()
    home.wait_for(PAUSE, state="unavailable")
    broker.start()
    home.wait_for(PAUSE, state="on")

    request = {"topic": "tonewatch/Mum/request", "payload": '{"type": "new_patient"}'}
    home.execute_command("call", "mqtt.publish", request)  # The access list must drop it.
    home.call_action("switch.turn_off", PAUSE)
    home.wait_for(PAUSE, state="off")
    client.receive_for(3)
    assert "new_patient" not in [event["event"] for event in client.get_messages("event")]
    assert not re.search("tonewatch|template", home.log_path.read_text(), re.I)


if __name__ == "__main__":
    raise SystemExit(pytest.main(["-q", __file__]))
