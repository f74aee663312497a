import re
import subprocess
import time

import numpy as np
import pytest

from tests.support.scripted import fill_history
from tests.support.servers import get_error_line, get_free_port, get_patched_command, run_tonewatch
from tests.support.sounds import create_noise, synthesize_long_speech


@pytest.mark.parametrize(
    ("create_audio", "expected_failures"),
    [
        (lambda: create_noise(20, 0.003), []),
        (lambda: np.zeros(320_000), ["level", "noise floor"]),
        (lambda: create_noise(20, 0.0001), ["level"]),
        (lambda: 0.005 * np.sin(np.arange(320_000) * np.pi / 160), ["noise floor"]),  # 50 Hz.
        (lambda: synthesize_long_speech(20) * 100, ["clipping", "noise floor"]),
    ],
)
def test_doctor_reports_signal_problems(pulse, create_audio, expected_failures):
    pulse.start()
    pulse.play(create_audio())
    result = run_tonewatch("doctor", "--port", get_free_port(), env=pulse.env)
    assert re.findall(r"^FAIL  ([\w ]+):", result.stdout, re.M) == expected_failures
    assert (result.returncode, result.stdout.count("ok    ")) == (
        bool(expected_failures),
        7 - len(expected_failures),
    )


def test_doctor_reports_system_problems(serve, pulse, tmp_path):
    port = serve("--no-microphone").port
    result = run_tonewatch(
        "doctor", "--port", port, "--model", tmp_path, "--data-dir", __file__, env=pulse.env
    )
    assert re.findall(r"^FAIL  (\w+):", result.stdout, re.M) == ["model", "disk", "port", "device"]


def test_export_accepts_a_range_and_reports_invalid_options(tmp_path):
    fill_history(tmp_path / "history.sqlite", 86_400, 7200)
    options = ["export", "--data-dir", tmp_path]
    rows = run_tonewatch(
        *options, "--from", "1970-01-01T23:00Z", "--to", "1970-01-01T23:01Z"
    ).stdout.splitlines()
    assert (len(rows), rows[1][:19]) == (61, "1970-01-01T23:00:00")
    assert "not a time" in get_error_line(run_tonewatch(*options, "--from", "02/01/2027"))
    assert "no bed" in get_error_line(run_tonewatch(*options, "--bed", "other"))
    assert "no history" in get_error_line(run_tonewatch("export", "--data-dir", tmp_path / "none"))


def test_commands_find_the_service_data_directory(tmp_path):
    fill_history(tmp_path / "history.sqlite", time.time(), 10)
    (tmp_path / "settings.toml").write_text('host = "0.0.0.0"\nport = 9123')
    program = get_patched_command(
        "import streamer.system.data_directory as module\n"
        f"module.SERVICE_DIRECTORY = module.Path({str(tmp_path)!r})"
    )
    assert len(subprocess.check_output([*program, "export"]).splitlines()) == 11
    assert b":9123/pair?token=" in subprocess.check_output([*program, "pair"])
    assert (tmp_path / "tokens.json").exists()


def test_unit_passes_systemd_verification_and_security_analysis(tmp_path):
    (unit := tmp_path / "tonewatch.service").write_text(run_tonewatch("service").stdout)
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, verified.stderr) == (0, "")
    subprocess.run(
        ["systemd-analyze", "security", "--offline=true", "--threshold=25", unit], check=True
    )


def test_speed_reports_cpu_usage():
    assert (
        float(re.search(r"([\d.]+)% of one core", run_tonewatch("speed", "--seconds", 5).stdout)[1])
        > 0
    )
