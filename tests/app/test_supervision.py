import socket
import time

import pytest

from tests.support.servers import (
    get_patched_command,
    get_slow_analysis_command,
    run_tonewatch,
    wait_until,
)
from tests.support.sounds import create_noise, to_pcm


def test_slow_worker_causes_a_fault_then_a_gap_then_recovers(serve, talk_file):
    client = serve(
        "--input", talk_file, program=get_slow_analysis_command("time.sleep(5)")
    ).connect_client()
    client.wait_for("estimate")
    started = time.monotonic()
    assert "stalled" in client.wait_for("status", state="fault")["reason"]
    assert client.wait_for("event", event="gap")["seconds"] == pytest.approx(5, abs=1)
    assert client.wait_for("estimate")["offset"] == pytest.approx(time.monotonic() - started, abs=2)
    client.receive_for(1)
    status = client.get_messages("status")[-1]
    assert (status["state"], status["gap_seconds"] > 4) == ("listening", True)


def test_stalled_worker_puts_a_quiet_bed_at_fault(serve):
    block_on_48k = get_patched_command(
        "import time; from streamer.analysis import Analyzer\n"
        "feed = Analyzer.feed\n"
        "Analyzer.feed = lambda a, b: time.sleep(999) if a._sample_rate == 48000 else feed(a, b)"
    )
    server = serve("--no-microphone", program=block_on_48k)
    client, quiet_sender = server.connect_client(), server.connect_sender("quiet")
    quiet_sender.socket.send(to_pcm(create_noise(6.4)).tobytes())
    client.wait_for("estimate", seq=19)
    server.connect_sender("other", 48_000).socket.send(to_pcm(create_noise(1)).tobytes())

    def has_stall_fault():
        quiet_sender.socket.send(to_pcm(create_noise(0.32)).tobytes())
        client.receive_for(0.3)
        status = [item for item in client.get_messages("status") if item["bed"] == "quiet"][-1]
        return status["state"] == "fault" and "stalled" in status["reason"]

    wait_until(has_stall_fault)
    assert all(has_stall_fault() for _ in range(4))


def test_permanently_stalled_worker_alerts_and_exits(serve, talk_file):
    server = serve("--input", talk_file, program=get_slow_analysis_command("time.sleep(999)"))
    server.connect_client().wait_for("alert", kind="technical", state="raised")
    assert server.process.wait(30) == 1


def get_crash_once_command(module, method):
    """Return a command line in which a method fails once, 2 s or more after startup."""
    return get_patched_command(
        f"import time; from streamer.{module} import {method.partition('.')[0]}\n"
        f"real, start = {method}, time.monotonic()\n"
        "def once(*arguments):\n"
        "    if time.monotonic() > start + 2:\n"
        f"        {method} = real; 1 / 0\n"
        "    return real(*arguments)\n"
        f"{method} = once"
    )


@pytest.mark.parametrize(
    ("module", "method", "cause", "component"),
    [
        ("analysis", "Analyzer.feed", "analysis_crashed", "analysis"),
        ("audio.ring", "RingBuffer.write", "crashed", "capture"),
        ("storage.store", "Store.write_changes", "crashed", "history"),
        ("domain.bed", "Bed.tick", "crashed", "timer"),
        ("domain.bed", "Bed.process_estimate", "crashed", "server"),
    ],
)
def test_crashed_component_alerts_and_restarts(serve, talk_file, module, method, cause, component):
    server = serve("--input", talk_file, program=get_crash_once_command(module, method))
    client = server.connect_client()
    alert = client.wait_for("alert", kind="technical", state="raised", cause=cause)
    assert component in alert["reason"]
    client.wait_for("estimate")
    client.send("visitors", seconds=1)
    client.wait_for("event", event="visitors", seconds=0)
    client.wait_for("alert", id=alert["id"], state="cleared")
    assert alert["id"] in run_tonewatch("export", "--data-dir", server.directory).stdout
    assert "ZeroDivisionError" in (server.directory / "monitor.log").read_text()


def test_crashed_watchdog_alerts_without_stopping_the_monitor(serve, talk_file):
    program = get_patched_command(
        "from streamer.app import application\n"
        "real = application.notify_systemd\n"
        "def once(state):\n"
        "    if state == 'WATCHDOG=1':\n"
        "        application.notify_systemd = real; 1 / 0\n"
        "application.notify_systemd = once"
    )
    client = serve("--input", talk_file, program=program).connect_client()
    assert "watchdog" in client.wait_for("alert", cause="crashed")["reason"]
    client.wait_for("estimate")


def test_systemd_pings_stop_during_a_stall(serve, talk_file):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")  # An abstract address of the kernel's choosing.
        systemd.settimeout(4)
        env = {"NOTIFY_SOCKET": "@" + systemd.getsockname()[1:].decode()}
        server = serve(
            "--input", talk_file, env=env, program=get_slow_analysis_command("time.sleep(999)")
        )
        assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        with pytest.raises(TimeoutError):
            for _ in range(5):
                systemd.recv(99)
        assert server.process.poll() is None
