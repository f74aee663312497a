"""Writes the fixtures by running the releases from git: python -m tests.compatibility.capture

The keys and tokens in the fixtures are generated here and protect nothing.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from tests.compatibility.session import record_session
from tests.support.mock_services import MockServer
from tests.support.mosquitto import Mosquitto
from tests.support.release import COMMIT_0_2, Release
from tests.support.servers import Server, run_tonewatch, wait_until
from tests.support.sounds import synthesize_long_speech, write_wav

FIXTURES = Path(__file__).parent / "fixtures"
SETTINGS = """\
bed = "Room 4"  # By the window.
host = "0.0.0.0"
tls = "auto"
language = "pt"
retention_days = 3650
allowed_origins = ["https://desk.local:8123"]
voice_hours = ["22:00-06:30"]
webhook_url = "http://STAND_IN/webhook"

[[contacts]]
name = "Zoë"
url = "json://STAND_IN/zoe"
language = "pt"

[beds."Room 4"]
sensitivity = "high"
visitors_hours = "14:00-14:01"
"""
# The code below runs inside release 0.2, so it uses that release's names.
_SIMULATE = """
import sys, time
from pathlib import Path
from tests.support import simulated
from tests.support.scripted import CHAT, DEAD, SAD, SCREAM
from tests.support.hearing import COUGH
class Machine(simulated.FakeMachine):
    def __init__(self):
        super().__init__()
        self.true_time = time.time() - int(sys.argv[2])
        self._booted_at = self.true_time - 30
simulated.FakeMachine = Machine
monitor = simulated.SimulatedMonitor(Path(sys.argv[1]), "Room 4", sensitivity="high")
"""
_WRITE_HISTORY = """
monitor.hear(16, **CHAT).hear(2, **SCREAM).hear(70).ask("new_patient", by="Ann")
monitor.ask("learn_voice")
monitor.hear(32, **CHAT).hear(20).hear(2, **COUGH).hear(20).hear(16, **SAD)
(alert,) = monitor.hub.open_alerts()
monitor.ask("verdict", id=alert.id, verdict="needed", note="=Água <b>", by="Zoë")
monitor.hear(130, **SAD).ask("acknowledge", by="Ann")
monitor.hear(70).hear(12, **DEAD).hear(5).ask("missed_event", note="Called for water", by="Ann")
monitor.ask("pause", seconds=10, by="Ann")
monitor.hear(20).hear(2, **SCREAM).hear(70)
monitor.ward.close()
monitor.writer.flush()
"""
_FILL_DISK = """
for bed in "Bay 1", "Bay 2", "Bay 3":
    monitor.ward.network_source(bed)
    monitor.hear(4, bed, **CHAT)
monitor.wait(4).database.full = True
monitor.ask("remove_bed", "Bay 1")
monitor.ask("new_patient", "Bay 2", erase=True)
monitor.hear(16, "Bay 3", **SAD).wait(4)
"""
_WRITE_DIGESTS = """
import sys
from pathlib import Path
from streamer.host.settings_log import changed_settings
from streamer.settings import load_settings
changed_settings(load_settings(None, {}, Path(sys.argv[1])), 0, "")
"""


def run_code(release, code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    subprocess.run(command, check=True, **release.options)


def run_command(release, *arguments):
    environment = release.options["env"] | {"TZ": "UTC"}
    return run_tonewatch(*arguments, check=True, **release.options | {"env": environment}).stdout


def save_directory(release, directory, name, formats):
    """Archive a data directory with what its own release exports from it."""
    for export_format in formats:
        text = run_command(release, "export", "--data-dir", directory, "--format", export_format)
        (directory.parent / f"export.{export_format}").write_text(text)
    shutil.make_archive(FIXTURES / name, "zip", directory.parent)


def capture_release_0_1(root):
    release, directory = Release(root / "release-0.1"), root / "0.1" / "data"
    release.write_history(directory)
    (directory / "settings.toml").write_text('bed = "Room 4"\nretention-days = 3650\n')
    run_command(release, "pair", "--data-dir", directory)
    save_directory(release, directory, "data-853f05f", ["jsonl"])


def capture_release_0_2(root, release, mock_server):
    directory = root / "0.2" / "data"
    run_code(release, _SIMULATE + _WRITE_HISTORY, directory, 3000)
    audio = write_wav(root / "talk.wav", synthesize_long_speech(60))
    with ExitStack() as stack:
        stack.callback((broker := Mosquitto(root)).stop)
        mqtt = "--mqtt", broker.url
        station = Server(root / "0.2" / "station", *mqtt, command="station", **release.options)
        station_client = stack.enter_context(station).connect_client()
        settings = SETTINGS.replace("STAND_IN", mock_server.host)
        with Server(directory, "--input", audio, *mqtt, settings=settings, **release.options):
            station_client.wait_for("estimate", 30)
            wait_until((directory / "deliveries.json").exists)
            station_client.receive_for(4)
        station_client.wait_for("alert", cause="monitor_offline")
        station_client.send("acknowledge", bed="Room 4")
        station_client.receive_for(2)
    (directory / "settings.toml").write_text(SETTINGS)
    run_code(release, _WRITE_DIGESTS, directory)
    run_command(release, "pair", "--data-dir", directory, "--name", "Zoë")
    for name, text in {"set-up": "", "microphone": "USB Audio"}.items():
        (directory / name).write_text(text)
    run_command(release, "backup", root / "0.2" / "backup.zip", "--data-dir", directory)
    text = run_command(release, "export", "--data-dir", directory, "--format", "jsonl")
    (root / "0.2" / "backup.jsonl").write_text(text)
    run_code(release, _SIMULATE + _FILL_DISK, directory, 0)
    save_directory(release, directory, "data-4c1e6c1", ["jsonl", "csv", "spreadsheet"])


def capture_wire(root, release, mock_server):
    responses, messages = record_session(root, mock_server, release.options, release.options)
    samples = {}  # One message for each set of fields on each channel.
    for channel, message in messages:
        fields = [name for name, value in message.items() if value is not None]
        samples[channel, message.get("type"), message.get("event"), *fields] = [channel, message]
    for name, content in {"responses": responses, "messages": list(samples.values())}.items():
        (FIXTURES / f"{name}-4c1e6c1.json").write_text(json.dumps(content, indent=1) + "\n")


if __name__ == "__main__":
    FIXTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as name, closing(MockServer()) as server:
        release_0_2 = Release(Path(name, "release-0.2"), COMMIT_0_2)
        capture_release_0_1(Path(name))
        capture_release_0_2(Path(name), release_0_2, server)
        capture_wire(Path(name, "wire"), release_0_2, server)
