"""Alerts, pauses and disk failures, through a real server process."""

import os
import time
from pathlib import Path

import numpy as np
import pytest

from streamer.audio.files import read_file
from tests.support.scripted import write_open_alert
from tests.support.servers import get_patched_command, parse_json_lines, run_tonewatch, wait_until
from tests.support.sounds import create_noise, to_pcm, write_wav
from training.data.corpora import find_clips

PRESERVED_FIELDS = ("id", "kind", "cause", "state", "reason", "time", "since")


def export_rows(directory, kind):
    rows = parse_json_lines(
        run_tonewatch("export", "--data-dir", directory, "--format", "jsonl").stdout
    )
    return [row for row in rows if row["type"] == kind]


def test_live_alerts_equal_those_of_analyze(serve, corpora, tmp_path):
    clips = [
        c
        for c in find_clips([corpora])
        if (c.corpus, c.split, c.label) == ("crema-d", "dev", "angry")
    ]
    episode = np.concatenate([read_file(clip.path) for clip in clips[:14]])
    audio = np.concatenate([episode, create_noise(70), episode, np.zeros(160_000), create_noise(2)])
    file = write_wav(tmp_path / "night.wav", audio)
    offline = [
        m
        for m in parse_json_lines(run_tonewatch("analyze", file, "--format", "jsonl").stdout)
        if m["type"] == "alert"
    ]
    assert [alert["kind"] for alert in offline] == [
        "distress",
        "distress",
        "technical",
        "technical",
    ]
    assert (
        parse_json_lines(run_tonewatch("analyze", file, "--summary", "--format", "jsonl").stdout)[
            0
        ]["alerts"]
        == 3
    )
    server = serve("--no-microphone")
    client, sender = server.connect_client(), server.connect_sender("local")
    for block in np.array_split(to_pcm(audio), 20):
        sender.socket.send(block.tobytes())
    for alert in offline:
        live = client.wait_for("alert")
        assert all(live[key] == alert[key] for key in ("kind", "state", "offset", "reason"))


def test_open_alert_and_pause_survive_a_kill(serve, talk_file, tmp_path):
    alert = write_open_alert(tmp_path / "data" / "history.sqlite", time.time() - 600)
    server = serve("--input", talk_file)
    client = server.connect_client()
    assert client.wait_for("alert").items() >= {key: alert[key] for key in PRESERVED_FIELDS}.items()
    client.send("pause", bed="local", seconds=60)
    client.wait_for("status", state="paused")
    server.kill()
    client = serve("--input", talk_file).connect_client()
    assert client.wait_for("status")["state"] == "paused"
    client.send("acknowledge", id=alert["id"])
    client.wait_for("alert", id=alert["id"], state="cleared")
    assert [a["state"] for a in export_rows(server.directory, "alert")] == [
        "raised",
        "acknowledged",
        "cleared",
    ]


def test_pause_stops_inference(serve, talk_file, tmp_path):
    calls = tmp_path / "calls"
    count_calls_code = f"""
from streamer.analysis import Model
run, file = Model.compute_scores, open({str(calls)!r}, "wb", 0)
Model.compute_scores = lambda *arguments: file.write(b".") and run(*arguments)
"""
    server = serve("--input", talk_file, program=get_patched_command(count_calls_code))
    client = server.connect_client()
    client.wait_for("estimate")
    client.send("pause", bed="local", seconds=4)
    client.wait_for("status", state="paused")
    before = calls.stat().st_size
    assert "estimate" not in [message["type"] for message in client.receive_for(2.5)]
    assert calls.stat().st_size <= before + 1
    client.wait_for("status", state="listening")
    assert client.wait_for("estimate")["offset"] > 4
    server.stop()
    assert sum(row["tone"] == "paused" for row in export_rows(server.directory, "second")) in (
        3,
        4,
        5,
    )


def test_full_disk_affects_only_the_history(serve, talk_file, small_disk):
    server = serve("--input", talk_file, subdirectory="disk/data")
    client = server.connect_client()
    wait_until(lambda: export_rows(server.directory, "second"))
    small_disk.fill()
    assert "history cannot be written" in client.wait_for("alert", kind="technical")["reason"]
    client.send("test_alert")
    outage_alert = client.wait_for("alert", test=True)
    client.wait_for("estimate")
    assert export_rows(server.directory, "second")
    small_disk.free()
    client.wait_for("alert", state="cleared")
    assert outage_alert["id"] in [alert["id"] for alert in export_rows(server.directory, "alert")]
    server.kill()
    small_disk.fill()
    serve("--input", talk_file, subdirectory="disk/data").connect_client().wait_for("estimate")


def test_erase_on_a_full_disk_survives_a_kill_and_completes(serve, talk_file, small_disk):
    alert = write_open_alert(small_disk.path / "data" / "history.sqlite", time.time() - 600)
    server = serve("--input", talk_file, subdirectory="disk/data")
    (client := server.connect_client()).wait_for("estimate")
    small_disk.fill()
    client.send("new_patient", erase=True)
    client.wait_for("reply")
    server.kill()
    client = serve("--input", talk_file, subdirectory="disk/data").connect_client()
    wait_until(lambda: "cannot be written" in (client.wait_for("status")["reason"] or ""))
    assert "not erased yet" in client.get_messages("status")[-1]["reason"]
    assert alert["id"] not in str(client.messages) + str(export_rows(server.directory, "alert"))
    small_disk.free()
    client.wait_for("status", reason=None)
    stored = b"".join(path.read_bytes() for path in server.directory.iterdir())
    assert b"sounded distressed" not in stored


def test_slow_disk_delays_alerts_briefly_and_estimates_not_at_all(serve, talk_file):
    slow_write_code = """
import time
from streamer.storage.store import Store
write = Store.write_changes
Store.write_changes = lambda *arguments: (time.sleep(4), write(*arguments))
"""
    client = serve(
        "--input", talk_file, program=get_patched_command(slow_write_code)
    ).connect_client()
    client.wait_for("estimate")
    for _ in range(3):
        client.messages.clear()
        client.send("test_alert")
        client.wait_for("alert", timeout_seconds=3, test=True)
        assert len(client.get_messages("estimate")) >= 2, (
            "no estimate arrived while the alert was delayed"
        )


def test_corrupt_history_is_quarantined_and_replaced(serve, talk_file, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "history.sqlite").write_bytes(garbage := os.urandom(5000))
    server = serve("--input", talk_file)
    alert = (client := server.connect_client()).wait_for("alert", kind="technical")
    assert "not a database" in alert["reason"]
    assert Path(alert["values"]["path"]).read_bytes() == garbage
    client.wait_for("estimate")
    server.stop()
    assert export_rows(server.directory, "second")


def test_server_without_beds_reports_corruption_in_a_notice(serve, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "history.sqlite").touch()
    server = serve("--no-microphone")
    assert "file is empty" in wait_until(
        lambda: server.connect_client().wait_for("hello")["notice"]
    )
    client = server.connect_client()
    server.connect_sender("a").socket.send(to_pcm(create_noise(1)).tobytes())
    client.wait_for("alert", bed="a", cause="history_damaged")


def test_corruption_is_reported_once_across_a_restart_without_beds(serve, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "history.sqlite").touch()
    server = serve("--no-microphone")
    wait_until(lambda: server.connect_client().wait_for("hello")["notice"])
    server.kill()
    server = serve("--no-microphone")
    assert "was damaged" in wait_until(lambda: server.connect_client().wait_for("hello")["notice"])
    client = server.connect_client()
    server.connect_sender("a").socket.send(to_pcm(create_noise(1)).tobytes())
    alert = client.wait_for("alert", cause="history_damaged")
    assert Path(alert["values"]["path"]).exists()
    client.send("acknowledge", id=alert["id"])
    client.wait_for("alert", id=alert["id"], state="cleared")
    server.stop()
    client = serve("--no-microphone").connect_client()
    client.wait_for("status", bed="a")  # Before its status, the bed cannot be addressed.
    client.send("test_alert")
    client.wait_for("reply")
    assert "history_damaged" not in [alert["cause"] for alert in client.get_messages("alert")]


@pytest.mark.parametrize("has_run", [True, False])
def test_read_only_disk_affects_only_the_history(serve, talk_file, small_disk, has_run):
    if has_run:
        stored_alert = write_open_alert(
            small_disk.path / "data" / "history.sqlite", time.time() - 600
        )
    small_disk.remount("ro")
    server = serve("--input", talk_file, subdirectory="disk/data")
    alert = (client := server.connect_client()).wait_for("alert", cause="storage")
    client.wait_for("estimate")
    assert not has_run or client.get_messages("alert")[0]["id"] == stored_alert["id"]
    small_disk.remount("rw")
    client.send("test_alert")  # Triggers a write at once.
    client.wait_for("alert", id=alert["id"], state="cleared")
    assert alert["id"] in [stored["id"] for stored in export_rows(server.directory, "alert")]


def test_corrupt_tokens_block_sign_in_but_not_monitoring(serve, talk_file, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "tokens.json").write_text("{")
    server = serve("--input", talk_file, "--host", "0.0.0.0")
    assert server.get("/")[0] == server.get("/pair?token=")[0] == 503
    assert wait_until(lambda: export_rows(server.directory, "alert"))[0]["cause"] == "tokens"


def test_history_stays_ordered_across_clock_steps(serve, talk_file):
    clock_step_code = """
import time
wall, start = time.time, time.monotonic()
time.time = lambda: wall() + (0, -3600, 86400)[min(int((time.monotonic() - start) / 3), 2)]
"""
    server = serve("--input", talk_file, program=get_patched_command(clock_step_code))
    client = server.connect_client()
    client.send("pause", seconds=1)
    client.wait_for("estimate", 20, seq=22)
    server.stop()
    times = [estimate["time"] for estimate in client.get_messages("estimate")]
    assert times == sorted(times)
    assert times[0][:10] != times[-1][:10]
    assert 4 <= len(export_rows(server.directory, "second")) <= 12
