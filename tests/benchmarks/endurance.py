"""Days of audio through the real server in minutes, and kills at random moments."""

import contextlib
import random
import sqlite3
import tempfile
import time
from collections import deque
from pathlib import Path

import numpy as np
import psutil
from websockets import ConnectionClosed

from streamer.protocol.messages import Alert
from streamer.protocol.times import parse_time
from streamer.storage.database import Database
from streamer.storage.reader import RecordReader, list_records
from tests.support.servers import Server, get_patched_command
from tests.support.sounds import create_noise, synthesize_long_speech, to_pcm, write_wav

# The server's clock follows the audio, so that the history grows and expires realistically.
AUDIO_TIME = """
import time
from streamer.audio.ring import RingBuffer
from streamer.domain.clock import Clock
heard, read, start = [0.0], RingBuffer.read, time.time()
def timed(*arguments):
    block, skipped = read(*arguments)
    heard[0] += len(block) / 16000
    return block, skipped
RingBuffer.read = timed
Clock.elapsed, Clock.now =  lambda self: heard[0], lambda self: start + heard[0]
"""


def run_soak(directory, hours):
    """Return the growth after the first hour, and what a client got."""
    cycle = np.concatenate(
        [synthesize_long_speech(96), create_noise(208), np.zeros(16 * 16000)]
    )  # 1,000 hops.
    frames = [block.tobytes() for block in to_pcm(cycle).reshape(10, -1)]
    settings = 'ingest_max_speed = 10000\nretention_days = 1\nsensitivity = "high"'
    with Server(
        directory, "--no-microphone", program=get_patched_command(AUDIO_TIME), settings=settings
    ) as server:
        process = psutil.Process(server.process.pid)
        client = server.connect_client()
        sender = server.connect_sender("local")
        stalled, memory, handle_counts, estimate_count, alerts = deque(), [], [], 0, 0
        warmup_cycles, cycles = round(3600 / 320), round(hours * 3600 / 320)
        for number in range(cycles):
            stalled.append(server.connect_stalled_client())
            if len(stalled) > 8:
                stalled.popleft().close()
            transient_client = server.connect_client()
            for frame in frames:
                sender.socket.send(frame)
            client.wait_for("estimate", 60, seq=estimate_count + 999)
            assert [m["seq"] for m in client.get_messages("estimate")] == list(
                range(estimate_count, estimate_count + 1000)
            )
            estimate_count, alerts = (
                estimate_count + 1000,
                alerts + sum(m["state"] == "raised" for m in client.get_messages("alert")),
            )
            client.messages.clear()
            transient_client.send("acknowledge", bed="local")
            assert server.get("/timeline?seconds=86400")[0] == 200
            transient_client.socket.close()
            if number >= warmup_cycles:
                memory.append(process.memory_info().rss / 1e6)
            if number in (
                warmup_cycles,
                cycles - 1,
            ):  # With the same clients both times: none stalled.
                while stalled:
                    stalled.pop().close()
                time.sleep(1)
                handle_counts.append((process.num_fds(), process.num_threads()))
    return {
        "MB at the peak": round(max(memory) - memory[0], 1),
        "descriptors": handle_counts[1][0] - handle_counts[0][0],
        "threads": handle_counts[1][1] - handle_counts[0][1],
        "estimates": estimate_count,
        "alerts": alerts,
    }


def run_kills(directory, count):
    """Return how many alerts clients received, and the most seconds that a kill lost."""
    rng, published, max_lost_seconds = random.Random(0), set(), 0.0
    file = write_wav(directory / "talk.wav", synthesize_long_speech(30))
    for number in range(count):
        with Server(directory / "data", "--input", file) as server:
            client = server.connect_client()
            deadline = time.monotonic() + (
                rng.uniform(5, 9) if number % 20 == 1 else rng.uniform(0.05, 0.6)
            )
            while (remaining_seconds := deadline - time.monotonic()) > 0:
                if number % 20 != 1:  # Otherwise only the timer writes.
                    client.send(
                        rng.choice(["test_alert", "test_alert", "acknowledge"]), bed="local"
                    )
                client.receive_for(min(remaining_seconds, rng.uniform(0, 0.03)))
            server.process.kill()
            with contextlib.suppress(ConnectionClosed):
                client.receive_for(1)
        published |= {(alert["id"], alert["state"]) for alert in client.get_messages("alert")}
        with contextlib.closing(Database(directory / "data" / "history.sqlite")) as history:
            records = [RecordReader(history, item.record) for item in list_records(history)]
            sent = [message for record in records for message in record.iterate_messages(0, 2**40)]
            assert published <= {(m.id, m.state) for m in sent if isinstance(m, Alert)}
            rows = {alert.id for record in records for alert in record.read_alerts(0, 2**40)}
            assert {alert_id for alert_id, _ in published} <= rows
            if estimates := client.get_messages("estimate"):
                last = max(
                    [
                        second.time + 1
                        for record in records
                        for second in record.iterate_seconds(0, 2**40)
                    ]
                    + [parse_time(estimates[0]["time"])]
                )
                max_lost_seconds = max(max_lost_seconds, parse_time(estimates[-1]["time"]) - last)
        with contextlib.closing(sqlite3.connect(history.path)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return {
        "alerts": len({alert_id for alert_id, _ in published}),
        "most seconds lost": round(max_lost_seconds, 1),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        print("200 kills:", run_kills(Path(name), 200), flush=True)
        print("72 h:", run_soak(Path(name, "soak"), 72))
