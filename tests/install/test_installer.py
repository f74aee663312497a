"""The parts of script/install that need no systemd. `script/long service` runs the whole."""

import itertools
import os
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.app import initial_settings
from streamer.app.checks import DoctorChecks
from streamer.cli import probe
from streamer.cli.probe import Health
from streamer.config.settings import Settings
from streamer.errors import TonewatchError
from streamer.system import memory, systemd
from streamer.system.data_directory import SERVICE_DIRECTORY
from streamer.text import is_printable
from tests.support.servers import run_tonewatch, wait_until

ROOT = Path(__file__).parents[2]
HEALTHY = Health("run", listening_count=1)


@pytest.fixture
def run_installer(tmp_path):
    """Run the script with stubbed system commands, as a non-root user so that nothing changes."""

    def run(*options, kernel="aarch64", bits=64):
        responses = {"uname": kernel, "getconf": bits, "id": 1000}
        for name, response in responses.items():
            (tmp_path / name).write_text(f"#!/bin/sh\necho {response}\n")
            (tmp_path / name).chmod(0o755)
        env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        result = subprocess.run([ROOT / "script/install", *options], env=env, capture_output=True)
        assert result.returncode == 1
        return result.stderr.decode()

    return run


def test_an_unsupported_architecture_is_rejected_first(run_installer):
    assert "this one is 32-bit, on aarch64" in run_installer(bits=32)
    assert "Raspberry Pi OS Lite (64-bit)" in run_installer(kernel="armv7l", bits=32)
    assert "needs root" in run_installer("--bed", "Room 4", "--port=9000")


def test_an_invalid_option_is_named_in_the_error(run_installer):
    assert "needs quotes" in run_installer("--bed", "Room", "4")
    assert "--bed needs a value" in run_installer("--bed", "--uninstall")
    assert "goes with --uninstall" in run_installer("--purge")
    assert "takes no option" in run_installer("--uninstall", "--bed=4")


def test_the_version_is_the_projects():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run_tonewatch("--version").stdout == f"tonewatch {version}\n"


def test_a_first_install_listens_on_all_interfaces_with_tls(tmp_path):
    settings = initial_settings.write_initial_settings(tmp_path, {"bed": "Room 4"}, None)
    assert (settings.bed, settings.host, settings.tls) == ("Room 4", "0.0.0.0", "auto")


@pytest.mark.parametrize("name", ["settings.toml", "Settings.toml.txt"])
def test_an_update_changes_only_what_it_is_given(tmp_path, name):
    (path := tmp_path / name).write_bytes(b'\xef\xbb\xbf# Ours.\r\nBed = "4"\r\nport = 9000\r\n')
    before = path.read_bytes()
    initial_settings.write_initial_settings(tmp_path, {}, None)
    with pytest.raises(TonewatchError, match="mqtt must be a URL"):
        initial_settings.write_initial_settings(tmp_path, {"mqtt": "broker"}, None)
    assert path.read_bytes() == before
    settings = initial_settings.write_initial_settings(tmp_path, {"bed": "5"}, None)
    assert (settings.bed, settings.port, settings.tls) == ("5", 9000, None)
    assert "# Ours." in path.read_text() and list(tmp_path.iterdir()) == [path]


def test_an_invalid_contact_is_rejected_in_the_prepare_step(tmp_path):
    (config := tmp_path / "new.toml").write_text('[[contacts]]\nname = "Ann"\nurl = "ntfy://x"')
    step = [sys.executable, "-m", "streamer.cli.installer", "prepare", tmp_path]
    result = subprocess.run([*step, "--role=bedside", "--config", config], capture_output=True)
    assert result.returncode and b"contact 'Ann'" in result.stderr


def test_given_settings_keep_their_own_certificate(tmp_path):
    (config := tmp_path / "ward.toml").write_text('tls_cert = "/c.pem"\ntls_key = "/k.pem"')
    (directory := tmp_path / "data").mkdir()
    settings = initial_settings.write_initial_settings(directory, {}, config)
    assert (settings.host, settings.tls, settings.tls_key) == ("0.0.0.0", None, Path("/k.pem"))


@given(st.text(st.characters().filter(is_printable)))
def test_any_bed_name_round_trips(tmp_path_factory, name):
    text = initial_settings.set_toml_values('bed = "old"\n[table]\nbed = 1\n', {"bed": name})
    assert tomllib.loads(text) == {"bed": name, "table": {"bed": 1}}
    initial_settings.write_environment(path := tmp_path_factory.mktemp("env") / "e", {"BED": name})
    assert initial_settings.read_environment(path) == {"BED": name}


@pytest.mark.parametrize("role", systemd.ROLES)
def test_each_roles_unit_is_valid_and_identifies_the_role(tmp_path, monkeypatch, role):
    monkeypatch.setattr(systemd, "UNIT_PATH", path := tmp_path / "tonewatch.service")
    path.write_text(text := systemd.render_unit(role))
    verified = subprocess.run(["systemd-analyze", "verify", path], capture_output=True, text=True)
    assert (verified.returncode, verified.stderr) == (0, "")
    assert systemd.get_installed_role() == role
    captures_audio = role != "station"
    assert (
        ("After=modprobe@snd.service" in text)
        == ("LimitMEMLOCK=infinity" in text)
        == captures_audio
    )


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can lock memory past its limit")
def test_memory_is_locked_only_where_there_is_no_limit():
    code = (
        "import os, resource; from streamer.system.memory import is_locked, lock_memory\n"
        "for limit in 8 << 20, resource.RLIM_INFINITY:\n"
        "    resource.getrlimit = lambda _: (limit, limit)\n"
        "    lock_memory(); print(is_locked(os.getpid()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"False", b"True"]


def wait_until_settled(monkeypatch, responses, before=HEALTHY):
    """The service returns one of `responses` per simulated second."""
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(probe, "time", clock)
    monkeypatch.setattr(probe, "get_health", lambda _: next(responses))
    return probe.wait_until_stable(Path(), before)


def test_an_update_may_start_slowly_and_keep_an_existing_fault(monkeypatch):
    assert (
        wait_until_settled(monkeypatch, itertools.chain([Health()] * 50, itertools.repeat(HEALTHY)))
        == HEALTHY
    )
    no_microphone = Health("run", descriptions=["No microphone was found."])
    assert (
        wait_until_settled(monkeypatch, itertools.repeat(no_microphone), before=no_microphone)
        == no_microphone
    )


@pytest.mark.parametrize(
    "responses",
    [
        itertools.repeat(Health()),
        itertools.repeat(Health("run", listening_count=0)),
        itertools.repeat(Health("run", listening_count=1, blocking_faults=["storage"])),
        itertools.chain([HEALTHY] * 9, itertools.repeat(Health("run", listening_count=0))),
        (Health(str(second // 5), listening_count=1) for second in itertools.count()),
    ],
    ids=["no response", "no input", "storage fault", "input lost later", "crash loop"],
)
def test_a_less_healthy_update_is_rejected(monkeypatch, responses):
    with pytest.raises(TonewatchError, match="did not come up healthy"):
        wait_until_settled(monkeypatch, responses)


def test_the_probe_authenticates_to_a_real_monitor(serve, talk_file, tmp_path, monkeypatch):
    monkeypatch.setattr(systemd, "UNIT_PATH", tmp_path / "none")
    active = {"ActiveState": "active", "InvocationID": "run"}
    monkeypatch.setattr(systemd, "get_unit_properties", lambda *_: active)
    server = serve("--input", talk_file, "--host", "0.0.0.0", settings='tls = "auto"')
    wait_until(lambda: probe.get_health(server.directory).is_as_good_as(HEALTHY), 30)
    server.kill()
    assert not probe.get_health(server.directory).invocation_id


def test_doctor_reports_when_audio_could_be_swapped(tmp_path, monkeypatch):
    monkeypatch.setattr(systemd, "UNIT_PATH", unit := tmp_path / "tonewatch.service")
    unit.write_text(systemd.render_unit("bedside"))
    monkeypatch.setattr(systemd, "get_unit_properties", lambda *_: {"MainPID": os.getpid()})
    monkeypatch.setattr(memory, "has_swap", lambda: True)
    check = next(
        c for name, c in DoctorChecks(Settings(data_dir=SERVICE_DIRECTORY)) if name == "swap"
    )
    monkeypatch.setattr(memory, "is_locked", lambda _: False)
    with pytest.raises(TonewatchError, match="could be written to swap"):
        check()
    monkeypatch.setattr(memory, "is_locked", lambda _: True)
    assert "locked" in check()
