"""script/install under a live systemd: python -m tests.benchmarks.service [SCENARIO...]

It needs root on Debian and micromamba, and uses systemd-nspawn. Each scenario has a fresh
container, whose microphone is a PulseAudio null sink. Only the first run builds the image, which
takes a few minutes.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tests.install.container import Container, download_packages
from tests.support.release import COMMIT, Release
from tests.support.servers import parse_json_lines, wait_until
from tests.support.sounds import RATE, create_noise, write_wav

ROOT = Path(__file__).parents[2]
DATA_DIRECTORY = "/var/lib/tonewatch"
PREVIOUS_COMMIT = "4c1e6c1"
_BUNDLED_PYTHON_PATTERN = r"/opt/tonewatch/versions/[^/]+/python/[^/]+/bin/python3\.14"
_SOCKET = "/run/room/native"
_PULSE = (
    "pulseaudio -n --exit-idle-time=-1 --use-pid-file=no --disable-shm=yes "
    f'"--load=module-native-protocol-unix socket={_SOCKET} auth-anonymous=1" '
    '"--load=module-null-sink sink_name=mic rate=16000 channels=1 norewinds=1"'
)
_PLAY = f"paplay --server=unix:{_SOCKET} --device=mic"
_SUBSCRIBE = (
    'from paho.mqtt.subscribe import simple; print(simple("tonewatch/+/open_alerts").payload)'
)
_ACKNOWLEDGE = """
import json, ssl, sys
from websockets.sync.client import connect
context = ssl.create_default_context(cafile="authority.pem")
headers = {"Authorization": "Bearer " + sys.argv[1]}
with connect("wss://room4.local:8765/ws", ssl=context, additional_headers=headers) as socket:
    socket.send(json.dumps({"type": "acknowledge", "bed": "Room 4"}))
    next(message for message in socket if json.loads(message)["type"] == "reply")
"""
_FILES = {
    "etc/asound.conf": f'pcm.!default {{ type pulse  server "unix:{_SOCKET}" }}\n',
    "etc/systemd/system/room.service": (
        f"[Service]\nUser=pi\nRuntimeDirectory=room\nExecStart={_PULSE}\n"
    ),
    "etc/systemd/system/hiss.service": (
        "[Unit]\nWants=room.service\nStartLimitIntervalSec=0\n[Install]\n"
        "WantedBy=multi-user.target\n[Service]\nUser=pi\nRestart=always\n"
        f"ExecStart={_PLAY} /home/pi/hiss.wav\n"
    ),
}
# Corrupts the data and then exits, as a faulty migration might.
_CORRUPTING_PATCH = f"""
def run(options):
    open("{DATA_DIRECTORY}/history.sqlite", "w").write("ruined")
    open("{DATA_DIRECTORY}/stray", "w").close()
    raise SystemExit(1)
"""
# Starts and serves, but finds no input device.
_NO_MICROPHONE_PATCH = "\nfind_device = lambda name: _missing()\n"
_NO_MICROPHONE_PATCH += "def _missing(): raise NoSuchDevice('This version hears nothing.')\n"


def synthesize_scream(duration_seconds=2.5):
    t = np.arange(round(duration_seconds * RATE)) / RATE
    envelope = np.sin(np.pi * t / duration_seconds)
    roughness = np.convolve(create_noise(duration_seconds, level=0.003), np.ones(100), "same")
    phase = 2 * np.pi * np.cumsum(1000 * (0.8 + 0.25 * envelope**0.5 + roughness)) / RATE
    voice = sum(a * np.sin(k * phase) for k, a in enumerate((1, 0.8, 0.4, 0.15, 0.05), 1))
    return 0.25 * voice * envelope**0.3 + create_noise(duration_seconds, level=0.02)


class Pi:
    """A container with this checkout and a quiet room, as seen from its user's shell."""

    def __init__(self, container):
        self.run, self.container = container.run, container
        self.home = container.root / "home/pi"
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
            if (ROOT / name).is_file():
                (self.home / "tonewatch" / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, self.home / "tonewatch" / name)
        for name, text in _FILES.items():
            (container.root / name).write_text(text)
        write_wav(self.home / "hiss.wav", create_noise(900))
        write_wav(self.home / "scream.wav", synthesize_scream())
        self.run("sudo systemctl enable --now hiss")

    def get_output(self, command):
        return self.run(command).stdout.strip()

    def install(self, options="", checkout="tonewatch", check=True):
        return self.run(f"sudo {checkout}/script/install {options}", check)

    def make_patched_checkout(self, name, code):
        """Return the name of a checkout with this code added to one file."""
        shutil.rmtree(self.home / "patched", ignore_errors=True)
        shutil.copytree(self.home / "tonewatch", self.home / "patched")
        with (self.home / "patched" / name).open("a") as file:
            file.write(code)
        return "patched"

    def get_unit_property(self, name):
        return self.get_output(f"systemctl show --value --property={name} tonewatch")

    def get_interpreter_path(self):
        return self.get_output(f"sudo readlink /proc/{self.get_unit_property('MainPID')}/exe")

    def get_token(self):
        return json.loads(self.get_output(f"sudo cat {DATA_DIRECTORY}/tokens.json"))["control"]

    def get_bed_states(self, url="https://room4.local:8765", token=None, authority="authority.pem"):
        header = f"Authorization: Bearer {token or self.get_token()}"
        response = self.run(f"curl -s --cacert {authority} -H '{header}' {url}/healthz", False)
        return json.loads(response.stdout)["beds"] if response.stdout.startswith("{") else None

    def wait_until_listening(self, bed="Room 4", timeout_seconds=60, **request_options):
        wait_until(
            lambda: self.get_bed_states(**request_options) == {bed: "listening"}, timeout_seconds
        )

    def restore_after_acknowledging(self):
        refused = self.run("sudo tonewatch restore night.zip --replace", False)
        assert refused.returncode and "alert is waiting" in refused.stdout, refused.stdout
        (self.home / "acknowledge.py").write_text(_ACKNOWLEDGE)
        self.run(f"timeout 30 /opt/tonewatch/bin/python acknowledge.py {self.get_token()}")
        self.run("sudo tonewatch restore night.zip --replace")

    def export_history(self):
        return parse_json_lines(self.get_output("sudo tonewatch export --format jsonl"))

    def get_distress_alert_ids(self):
        return {line["id"] for line in self.export_history() if line.get("kind") == "distress"}


@contextmanager
def report_step(name):
    start = time.monotonic()
    yield
    print(f"{name}: ok, {time.monotonic() - start:.0f} s", flush=True)


def run_bedside_scenario(pi):
    with report_step("an invalid option changes nothing"):
        refused = pi.install("--mqtt broker.local", check=False)
        assert refused.returncode and "mqtt must be a URL" in refused.stdout, refused.stdout
        pi.run(f"test ! -e {DATA_DIRECTORY} && test -z $(ls /opt/tonewatch/versions)")
    with report_step("install"):
        output = pi.install("--bed 'Room 4' --mqtt mqtt://localhost").stdout
        assert f"https://room4.local:8765/pair?token={pi.get_token()}" in output, output
        assert pi.get_output("python3 --version").startswith("Python 3.13.")
        assert re.fullmatch(_BUNDLED_PYTHON_PATTERN, pi.get_interpreter_path())
        pi.run("sudo tonewatch authority >authority.pem")
        _add_network_interface(pi)
        pi.wait_until_listening()
    with report_step("a scream is an alert, in the example over TLS and on the broker"):
        pi.run(
            f"(sleep 3; {_PLAY} scream.wav) & TONEWATCH_CA=authority.pem "
            f"TONEWATCH_TOKEN={pi.get_token()} timeout 12 /opt/tonewatch/bin/python "
            "tonewatch/examples/listener.py wss://room4.local:8765 >heard; "
            "grep 'Room 4 alert raised' heard"
        )
        assert pi.get_distress_alert_ids()
        assert '"scream"' in pi.get_output(
            f"timeout 20 /opt/tonewatch/bin/python -c '{_SUBSCRIBE}'"
        )
    with report_step("a backup, and its restore into the running service"):
        pi.run("sudo tonewatch backup night.zip")
        assert pi.get_output("stat -c '%U %a' night.zip") == "pi 600"
        revoked_token, alerts = pi.get_token(), pi.get_distress_alert_ids()
        pi.run("sudo tonewatch pair --reset")
        assert pi.run("sudo tonewatch restore night.zip", False).returncode == 1
        pi.restore_after_acknowledging()
        pi.wait_until_listening(token=(token := pi.get_token()))
        assert pi.get_bed_states(token=revoked_token) is None
        assert alerts <= pi.get_distress_alert_ids() and pi.get_unit_property("NRestarts") == "0"
        assert not pi.get_output(f"sudo find {DATA_DIRECTORY} ! -user tonewatch")
    with report_step("the watchdog restarts a frozen monitor"):
        pi.run(f"sudo kill -STOP {pi.get_unit_property('MainPID')}")
        wait_until(lambda: pi.get_unit_property("NRestarts") == "1", 150)
        pi.wait_until_listening()
        assert "Watchdog timeout" in pi.get_output("sudo journalctl -u tonewatch")
    with report_step("the certificate follows a new host name and address, with no restart"):
        pid = pi.get_unit_property("MainPID")
        pi.run("sudo hostname room5 && sudo ip address add 10.4.5.6/24 dev lan0")
        pi.run("echo 127.0.1.1 room5 room5.local | sudo tee -a /etc/hosts")
        for host in "room5.local", "10.4.5.6":
            pi.wait_until_listening(url=f"https://{host}:8765")
        assert pi.get_unit_property("MainPID") == pid
        pi.run("sudo hostname room4")
    for name, file, code, cause in (
        ("corrupts the data", "streamer/cli/serve.py", _CORRUPTING_PATCH, "failed"),
        ("finds no microphone", "streamer/audio/devices.py", _NO_MICROPHONE_PATCH, "hears nothing"),
    ):
        with report_step(f"an update that {name} is rolled back"):
            before = pi.get_output("systemctl cat tonewatch; ls /opt/tonewatch/versions")
            failed = pi.install("--port 9000", pi.make_patched_checkout(file, code), check=False)
            assert failed.returncode and cause in failed.stdout, failed.stdout
            assert "The old version runs again" in failed.stdout, failed.stdout
            pi.wait_until_listening(token=token)
            assert pi.get_output("systemctl cat tonewatch; ls /opt/tonewatch/versions") == before
            assert alerts <= pi.get_distress_alert_ids()
            pi.run(f"sudo test ! -e {DATA_DIRECTORY}/stray -a ! -e {DATA_DIRECTORY}.before-update")
    with report_step("it starts at boot"):
        pi.container.reboot()
        pi.wait_until_listening(url="https://localhost:8765")
    with report_step("uninstall keeps the data, and --purge erases it"):
        pi.install("--uninstall")
        assert pi.get_unit_property("LoadState") == "not-found"
        pi.run("test ! -e /opt/tonewatch -a ! -L /usr/local/bin/tonewatch && ! pgrep -u tonewatch")
        pi.run(f"sudo test -s {DATA_DIRECTORY}/history.sqlite")
        pi.install("--uninstall --purge")
        pi.run(f"test ! -e {DATA_DIRECTORY} && ! id tonewatch")


def _add_network_interface(pi):
    """Add a veth interface, on which Avahi can announce the host name."""
    pi.run("sudo ip link add lan0 type veth peer name lan1 && sudo ip link set lan1 up")
    pi.run("sudo ip address add 192.168.4.4/24 dev lan0 && sudo ip link set lan0 up")


def run_update_scenario(pi):
    with report_step(
        f"commit {PREVIOUS_COMMIT} is installed by its own script, and records a scream"
    ):
        _unpack_release(PREVIOUS_COMMIT, pi.home / "old")
        pi.install("--bed 'Room 4' --mqtt mqtt://localhost", "old")
        pi.run("sudo tonewatch authority >authority.pem")
        _add_network_interface(pi)
        pi.wait_until_listening()
        assert pi.get_interpreter_path() == "/usr/bin/python3.13"
        pi.run(f"{_PLAY} scream.wav")
        token, alerts = pi.get_token(), wait_until(pi.get_distress_alert_ids, 60)
        pi.run("sudo tonewatch backup night.zip")
        checksums = (
            f"sudo sha256sum {DATA_DIRECTORY}/settings.toml {DATA_DIRECTORY}/authority-secret.pem"
        )
        before = pi.get_output(checksums)
    with report_step("an update that cannot download Python changes nothing"):
        pid = pi.get_unit_property("MainPID")
        failed = pi.run("sudo UV_PYTHON_DOWNLOADS=never tonewatch/script/install", check=False)
        assert failed.returncode and "could not install Python" in failed.stdout, failed.stdout
        assert pi.get_unit_property("MainPID") == pid
        assert pi.get_output("ls /opt/tonewatch/versions | wc -l") == "1"
    with report_step("the update keeps the history, settings, tokens and authority"):
        pi.install()
        pi.wait_until_listening(token=token)
        assert re.fullmatch(_BUNDLED_PYTHON_PATTERN, pi.get_interpreter_path())
        assert alerts <= pi.get_distress_alert_ids() and pi.get_output(checksums) == before
        assert pi.get_output("ls /opt/tonewatch/versions | wc -l") == "1"
    with report_step("the old version's backup is restored"):
        pi.restore_after_acknowledging()
        pi.wait_until_listening(token=token)
        assert alerts <= pi.get_distress_alert_ids()


def run_migration_scenario(pi):
    http_options = {"url": "http://127.0.0.1:8765"}
    with report_step(f"release 0.1 ({COMMIT}) is installed as its manual says"):
        _unpack_release(COMMIT, pi.home / "old")
        with tempfile.TemporaryDirectory() as directory:
            history_file = Release(Path(directory)).write_history(Path(directory, "data"))
            (pi.home / history_file.name).write_bytes(history_file.read_bytes())
        (pi.home / "settings.toml").write_text('# Ours.\nbed = "Room 4"\nhost = "0.0.0.0"\n')
        pi.run(
            "set -e; sudo apt-get install -y --no-install-recommends python3-venv libportaudio2; "
            "sudo python3 -m venv /opt/tonewatch; sudo /opt/tonewatch/bin/pip install './old[mqtt]'"
            "; sudo ln -s /opt/tonewatch/bin/tonewatch /usr/local/bin/; "
            "sudo tonewatch service --install; sudo systemctl stop tonewatch; "
            f"sudo sh -c 'rm {DATA_DIRECTORY}/history.*'; "
            f"sudo cp history.sqlite settings.toml {DATA_DIRECTORY}; "
            f"sudo chown -R tonewatch: {DATA_DIRECTORY}; sudo systemctl start tonewatch"
        )
        pi.wait_until_listening(**http_options)
        token, alerts = pi.get_token(), pi.get_distress_alert_ids()
        assert alerts
    with report_step(
        "an update that migrates the history and finds no microphone is rolled back to 0.1"
    ):
        failed = pi.install(
            checkout=pi.make_patched_checkout("streamer/audio/devices.py", _NO_MICROPHONE_PATCH),
            check=False,
        )
        assert "The old version runs again" in failed.stdout, failed.stdout
        pi.wait_until_listening(token=token, **http_options)
        assert pi.run("tonewatch --version", False).returncode == 2
        assert alerts <= pi.get_distress_alert_ids()
    with report_step("the update keeps its history, settings and tokens"):
        assert "TLS is off" in pi.install().stdout
        pi.wait_until_listening(token=token, **http_options)
        assert alerts <= pi.get_distress_alert_ids()
        pi.run(f"sudo cmp settings.toml {DATA_DIRECTORY}/settings.toml")
        assert re.fullmatch(
            r"tonewatch \S+", pi.get_output("/opt/tonewatch/bin/tonewatch --version")
        )
    with report_step("an update whose SSH connection is lost is rolled back"):
        before = pi.get_unit_property("ExecStart").partition(";")[0]
        pi.run(
            "sudo setsid tonewatch/script/install --bed Other >cut 2>&1 & "
            f"until sudo grep -q Other {DATA_DIRECTORY}/settings.toml; do sleep 0.5; done; "
            "sleep 5; sudo kill -HUP -- -$(pgrep -of '^bash tonewatch/script/install'); "
            "until grep 'runs again' cut; do sleep 1; done",
            timeout_seconds=400,
        )
        pi.wait_until_listening(**http_options)
        assert pi.get_unit_property("ExecStart").startswith(before)


def run_ward_scenario(pi):
    station_options = {"url": "https://localhost:8765"}
    with report_step("install a station"):
        pi.install("--role station --mqtt mqtt://localhost")
        pi.run("sudo tonewatch authority >authority.pem; sudo tonewatch authority --share ward.pem")
    with report_step("a monitor joins its authority, and the station outlasts its watchdog"):
        # The monitor has a separate installation, which script/install does not change.
        pi.run(
            "python3 -m venv uv && uv/bin/pip install uv && uv/bin/uv tool install "
            "--python 3.14 --constraints tonewatch/constraints.txt './tonewatch[mqtt]'"
        )
        pi.run(
            "tonewatch authority --join ward.pem --data-dir bay && echo 'tls = \"auto\"' "
            ">bay/settings.toml && sudo systemd-run --uid=pi "
            "/home/pi/.local/bin/tonewatch serve --data-dir /home/pi/bay --no-microphone "
            "--port 9000 --host 0.0.0.0 --mqtt mqtt://localhost"
        )
        time.sleep(35)
        assert (
            pi.get_unit_property("NRestarts") == "0" and pi.get_bed_states(**station_options) == {}
        )
    with report_step("a sender with a wrong token is not installed"):
        bed = 'Bay "2" $HOME 100% \\ é'
        sender = f"--role sender --bed '{bed}' --monitor wss://localhost:9000"
        sender += " --tls-ca authority.pem --token-file token"
        (pi.home / "token").write_text("a-token-that-nobody-made")
        failed = pi.install(sender, check=False)
        assert "does not let this sender in" in failed.stdout, failed.stdout
        wait_until(lambda: pi.get_bed_states(**station_options) == {})
    with report_step("install a sender"):
        token = json.loads((pi.home / "bay/tokens.json").read_text())["control"]
        (pi.home / "token").write_text(token + "\n")
        pi.install(sender)
        pi.wait_until_listening(bed, url="https://localhost:9000", token=token)
    with report_step("update it with no options"):
        pi.install()
        pi.wait_until_listening(bed, url="https://localhost:9000", token=token)
        assert token not in pi.get_output("ps -eww -o args; systemctl cat tonewatch")
    with report_step("without --tls-ca, the service trusts the system's certificate store"):
        pi.run(
            "set -e; sudo cp authority.pem /usr/local/share/ca-certificates/ward.crt; "
            "sudo update-ca-certificates; sudo systemctl stop tonewatch; "
            f"sudo sed -i /^TLS_CA=/d {DATA_DIRECTORY}/sender.env"
        )
        monitor = {"url": "https://localhost:9000", "token": token}
        wait_until(lambda: pi.get_bed_states(**monitor) != {bed: "listening"}, 60)
        pi.run("sudo systemctl start tonewatch")
        pi.wait_until_listening(bed, **monitor)


def _unpack_release(commit, directory):
    directory.mkdir(exist_ok=True)
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    subprocess.run(["tar", "-xC", directory], input=archive, check=True)


SCENARIOS = {
    "bedside": run_bedside_scenario,
    "update": run_update_scenario,
    "migration": run_migration_scenario,
    "ward": run_ward_scenario,
}

if __name__ == "__main__":
    if os.geteuid():
        sys.exit("A container needs root: sudo script/long service")
    if not all(map(shutil.which, ("debootstrap", "systemd-nspawn"))):
        subprocess.run(["apt-get", "install", "-y", "debootstrap", "systemd-container"], check=True)
    with tempfile.TemporaryDirectory() as temporary:
        old_checkouts = [Path(temporary, commit) for commit in (COMMIT, PREVIOUS_COMMIT)]
        for checkout in old_checkouts:
            _unpack_release(checkout.name, checkout)
        packages = download_packages(ROOT, old_checkouts)
    failed = []
    for scenario in sys.argv[1:] or SCENARIOS:
        with Container(packages) as container:
            try:
                SCENARIOS[scenario](Pi(container))
            except Exception:
                print(container.run("sudo journalctl -u tonewatch --lines 25", False).stdout)
                traceback.print_exc()
                failed.append(scenario)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
