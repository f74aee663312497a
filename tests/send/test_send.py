"""`tonewatch send` as a process, against the real monitor."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import av
import numpy as np
import pytest
import soxr
from websockets import ConnectionClosed
from websockets.asyncio.server import serve as serve_socket

from streamer.analysis import Analyzer
from streamer.send.pipe import Pacer
from tests.support.servers import (
    TONEWATCH,
    get_error_line,
    get_free_port,
    run_tonewatch,
    wait_until,
)
from tests.support.sounds import (
    RATE,
    create_noise,
    synthesize_long_speech,
    synthesize_speech,
    to_pcm,
    write_wav,
)

EXAMPLE = [sys.executable, Path(__file__).parents[2] / "examples" / "sender.py"]


@pytest.fixture
def spawn():
    processes = []

    def start(*command, stdin=subprocess.PIPE, env=None):
        options = {"stderr": subprocess.PIPE, "env": os.environ | (env or {}), "bufsize": 0}
        processes.append(subprocess.Popen(command, stdin=stdin, **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@contextlib.contextmanager
def serve_in_thread(handler):
    """Yield the URL of a WebSocket server that has its own event loop."""
    stopped = threading.Event()

    async def run(sock):
        async with serve_socket(handler, sock=sock, close_timeout=1):
            await asyncio.to_thread(stopped.wait)

    sock = socket.create_server(("127.0.0.1", 0))
    (thread := threading.Thread(target=asyncio.run, args=[run(sock)], daemon=True)).start()
    try:
        yield f"ws://127.0.0.1:{sock.getsockname()[1]}"
    finally:
        stopped.set()
        thread.join(5)


def write_in_real_time(process, make_block):
    """Write `make_block(n)` to `process` at n * 0.16 s from now, dropping none."""
    start = time.monotonic()

    def run():
        with contextlib.suppress(OSError):
            for index in range(1000):
                time.sleep(max(start + index * 0.16 - time.monotonic(), 0))
                process.stdin.write(make_block(index).tobytes())

    threading.Thread(target=run, daemon=True).start()
    return start


def run_sender(url, *options, samples=None, env=None):
    """Run `tonewatch send` on raw samples until they end."""
    audio = to_pcm(create_noise(0.64) if samples is None else samples).tobytes()
    command = [*TONEWATCH, "send", url, "--bed", "a", *map(str, options)]
    result = subprocess.run(
        command, input=audio, capture_output=True, env=os.environ | (env or {}), timeout=60
    )
    result.stderr = result.stderr.decode()
    return result


def test_a_piped_recording_arrives_completely(serve, model):
    server, samples = serve("--no-microphone"), synthesize_speech()[: 6 * 5120]
    client = server.connect_client()
    assert run_sender(server.url, samples=samples).returncode == 0
    client.wait_for("alert", bed="a", kind="technical")
    assert [
        (m["offset"], m["level_db"], m["probabilities"]) for m in client.get_messages("estimate")
    ] == [(e.offset, e.level_db, e.probabilities) for e in Analyzer(model).feed(samples)]


@pytest.mark.parametrize("options", [(), ("--rate", 16_000)])
def test_flac_is_refused(serve, speech_file, options):
    with av.open(path := speech_file.with_suffix(".flac"), "w") as output:
        stream = output.add_stream("flac", RATE, layout="mono")
        with av.open(speech_file) as source:
            for frame in *source.decode(), None:
                output.mux(stream.encode(frame))
    server = serve("--no-microphone")
    with path.open() as file:
        result = run_tonewatch("send", server.ws, "--bed", "a", *options, stdin=file)
    assert "neither a WAV nor raw audio" in get_error_line(result)


def test_raw_audio_without_a_rate_is_refused_unless_it_is_live_at_16_khz(serve, spawn, tmp_path):
    server, audio = serve("--no-microphone"), to_pcm(create_noise(0.48))  # 0.16 s at 48 kHz.
    live = spawn(*TONEWATCH, "send", server.ws, "--bed", "live")
    write_in_real_time(live, lambda _: audio)
    (path := tmp_path / "a.raw").write_bytes(audio.tobytes())
    with path.open() as file:
        result = run_tonewatch("send", server.ws, "--bed", "file", stdin=file)
    assert "--rate" in get_error_line(result)
    piped = run_sender(server.ws, samples=create_noise(9))
    assert piped.returncode == 1 and "--rate" in piped.stderr
    assert live.wait(15) == 1 and b"--rate" in live.stderr.read()


def test_live_raw_audio_may_begin_with_a_backlog(serve, spawn):
    server, audio = serve("--no-microphone"), to_pcm(create_noise(0.16))
    client, live = server.connect_client(), spawn(*TONEWATCH, "send", server.ws, "--bed", "live")
    write_in_real_time(live, lambda index: audio if index else to_pcm(create_noise(8)))
    client.wait_for("estimate", 30, seq=6)
    assert live.poll() is None


def test_a_wav_header_sets_the_rate_and_channels(serve, tmp_path):
    server, voice = (
        serve("--no-microphone"),
        soxr.resample(synthesize_speech()[:15_360], RATE, 48_000),
    )
    client = server.connect_client()
    with write_wav(tmp_path / "a.wav", np.stack([voice, -voice], axis=1), 48_000).open() as file:
        assert run_tonewatch("send", server.ws, "--bed", "a", stdin=file).returncode == 0
    client.wait_for("alert", bed="a", kind="technical")
    assert client.get_messages("estimate")[-1]["offset"] == 0.96
    assert min(estimate["level_db"] for estimate in client.get_messages("estimate")) > -35


def test_both_senders_survive_a_restart_of_the_monitor(serve, spawn):
    server = serve("--no-microphone", port=get_free_port())
    senders = {
        "a": spawn(*TONEWATCH, "send", server.ws, "--bed", "a"),
        "b": spawn(*EXAMPLE, "b", server.ws),
    }
    for process in senders.values():
        write_in_real_time(process, lambda index: to_pcm(create_noise(0.16, seed=index)))
    for restart in False, True:
        if restart:
            server.kill()
            server = serve("--no-microphone", port=server.port)
        client = server.connect_client()
        for bed in senders:
            client.wait_for("estimate", bed=bed)
    assert [process.poll() for process in senders.values()] == [None, None]


def test_stale_audio_is_dropped_whichever_end_was_frozen(spawn):
    """Each sample holds its block's index, which gives its age on arrival."""
    arrivals, unblocked = [], threading.Event()

    async def handle_connection(connection):
        with contextlib.suppress(ConnectionClosed):
            async for frame in connection:
                arrivals.append((time.monotonic(), np.frombuffer(frame, "<i2")))
                unblocked.wait(30)  # Blocks the event loop, so that no ping is answered.

    with serve_in_thread(handle_connection) as url:
        unblocked.set()
        sender = spawn(*TONEWATCH, "send", url, "--bed", "a")
        start = write_in_real_time(sender, lambda index: np.full(2560, index, "<i2"))

        def get_ages_after(since):
            wait_until(lambda: sum(arrived_at > since for arrived_at, _ in arrivals) >= 4)
            return [
                arrived_at - start - audio[0] * 0.16
                for arrived_at, audio in arrivals
                if arrived_at > since
            ]

        get_ages_after(start)
        sender.send_signal(signal.SIGSTOP)
        time.sleep(3.5)
        resumed_at = time.monotonic()
        sender.send_signal(signal.SIGCONT)
        assert sum(age > 2 for age in get_ages_after(resumed_at)) <= 1
        unblocked.clear()
        time.sleep(3.5)
        resumed_at = time.monotonic()
        unblocked.set()
        # The exception is the block that was in flight.
        assert sum(age > 2.5 for age in get_ages_after(resumed_at)) <= 1


def test_a_dead_microphone_is_an_alert_until_it_returns(serve, pulse, spawn):
    server = serve("--no-microphone")
    client = server.connect_client()
    pulse.start(channels=2)
    pulse.play(np.stack([create_noise(60, 0.1), synthesize_long_speech(60)], axis=1))
    command = [*TONEWATCH, "send", server.ws, "--bed", "a"]
    sender = spawn(*command, stdin=subprocess.DEVNULL, env=pulse.env)
    client.wait_for("estimate", bed="a", sound="speech")
    pulse.run_pactl("suspend-sink", "mic", "1")
    alert = client.wait_for("alert", 5, bed="a", kind="technical", state="raised")
    assert not [m for m in client.receive_for(1) if m["type"] == "estimate"]
    pulse.run_pactl("suspend-sink", "mic", "0")
    client.wait_for("alert", id=alert["id"], state="cleared")
    sender.terminate()
    assert b"The microphone has stopped" in sender.stderr.read()


def test_a_moved_microphone_is_not_sent_until_the_command_is_started_again(serve, pulse, spawn):
    server = serve("--no-microphone")
    client = server.connect_client()
    pulse.start()
    pulse.play_noise()
    command = [*TONEWATCH, "send", server.ws, "--bed", "a"]
    sender = spawn(*command, stdin=subprocess.DEVNULL, env=pulse.env)
    client.wait_for("estimate")
    pulse.add_sink("other")
    pulse.play_noise("other")
    pulse.run_pactl("set-default-source", "other.monitor")
    alert = client.wait_for("alert", kind="technical", state="raised")
    log_line = next(line for line in sender.stderr if b"has moved" in line)
    assert b"'mic.monitor' to 'other.monitor'" in log_line  # Their descriptions are the same.
    sender.terminate()
    spawn(*command, stdin=subprocess.DEVNULL, env=pulse.env)
    client.wait_for("alert", id=alert["id"], state="cleared")
    client.wait_for("estimate")


def test_the_sender_needs_a_token_and_a_trusted_certificate(serve, certificate):
    cert, key = certificate
    server = serve("--no-microphone", "--host", "0.0.0.0", "--tls-cert", cert, "--tls-key", key)
    url = f"wss://127.0.0.1:{server.port}"
    token = {
        "TONEWATCH_TOKEN": json.loads((server.directory / "tokens.json").read_text())["control"]
    }
    assert "--tls-ca" in get_error_line(run_sender(url, env=token))
    assert "TONEWATCH_TOKEN" in get_error_line(run_sender(url, "--tls-ca", cert))
    assert run_sender(url, "--tls-ca", cert, env=token).returncode == 0


def test_a_refusal_is_printed_with_its_reason(serve, talk_file):
    result = run_sender(serve("--input", talk_file, "--bed", "a").ws)
    assert result.returncode == 1
    assert "own input" in result.stderr.splitlines()[-1]


def test_invalid_input_gives_a_one_line_error():
    assert "wss://HOST" in get_error_line(run_sender("monitor:8765"))
    assert (
        "no samples" in run_sender(f"ws://127.0.0.1:{get_free_port()}", samples=np.zeros(0)).stderr
    )


@pytest.mark.parametrize("speed", [0.999, 1.001])
def test_clock_drift_of_the_recorder_adds_no_delay(speed):
    pacer, now = Pacer(), 0.0
    for index in range(5000):
        requested_at, now = now, index * 0.16 / speed
        assert pacer.get_capture_time(0.16, requested_at, now) == pytest.approx(now, abs=0.01)


def test_a_burst_after_a_stall_is_stale_and_the_next_block_is_not():
    pacer = Pacer()
    pacer.get_capture_time(0.16, 0, 0)
    assert [
        pacer.get_capture_time(0.16, 0, 10),
        pacer.get_capture_time(0.16, 10, 10),
    ] == pytest.approx([0.16, 0.32], abs=0.01)
    assert pacer.get_capture_time(0.16, 10, 12) == 12
