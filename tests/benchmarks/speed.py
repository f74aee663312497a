"""Tonewatch beside the plain pipeline and beside release 0.2, in one run."""

import asyncio
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import product
from pathlib import Path

import numpy as np
import psutil

from streamer.analysis import Analyzer
from tests.benchmarks import load, plain
from tests.benchmarks.scale import write_long_mp3, write_short_files
from tests.support.ntfy import NtfyServer, format_contact_toml
from tests.support.pulse import PulseServer
from tests.support.release import COMMIT_0_2, Release
from tests.support.servers import TONEWATCH, Server
from tests.support.sounds import (
    RATE,
    create_noise,
    synthesize_long_speech,
    synthesize_night,
    to_pcm,
    write_wav,
)

FRAME = RATE * 16 // 100
WARMUP_SECONDS = 6  # The network runs on the first 4 s of any stream.
MEMORY = "memory with a microphone and one ntfy contact, MB"


def get_cpu_seconds(pid):
    """Finer than the clock ticks that psutil counts in."""
    return (
        sum(
            int(path.read_text().split()[0])
            for path in Path(f"/proc/{pid}/task").glob("*/schedstat")
        )
        / 1e9
    )


def get_rss_megabytes(pid):
    return psutil.Process(pid).memory_info().rss / 1e6


def measure_command_cpu(*command, **options):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True, **options
    )
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def measure_hop_ms(model, hops):
    pipelines, times = (Analyzer(), plain.BaselinePipeline(model)), ([], [])
    blocks = synthesize_long_speech(0.32 * hops).reshape(hops, -1)
    for _ in range(7):
        for pipeline, durations in zip(pipelines, times, strict=True):
            start = time.process_time()
            for block in blocks:
                pipeline.feed(block)
            durations.append(1000 * (time.process_time() - start) / hops)
    return [np.median(durations) for durations in times]


@contextmanager
def serve_from_ingest(directory, samples):
    """Yield a server that gets frames of 0.16 s in real time."""
    with Server(directory, "--no-microphone") as server, ThreadPoolExecutor(1) as pool:
        socket = server.connect_sender("a").socket
        stop_event = threading.Event()
        start = time.monotonic()

        def send():
            for number, offset in enumerate(range(0, len(samples), FRAME), 1):
                if stop_event.wait(start + number * FRAME / RATE - time.monotonic()):
                    return
                socket.send(to_pcm(samples[offset : offset + FRAME]).tobytes())

        pool.submit(send)
        try:
            yield server
        finally:
            stop_event.set()


@contextmanager
def serve_from_microphone(directory, samples, settings=""):
    with closing(PulseServer()) as pulse:
        pulse.start()
        pulse.play(samples)
        with Server(directory, env=pulse.env, settings=settings) as server:
            yield server


def measure_live_cpu(server, baseline_process, seconds):
    """Return each process's ms of CPU a second, with a client and the history."""
    client, pids = server.connect_client(), (server.process.pid, baseline_process.pid)
    client.wait_for("estimate")
    client.receive_for(min(WARMUP_SECONDS, seconds))
    before = list(map(get_cpu_seconds, pids))
    estimates = [
        message for message in client.receive_for(seconds) if message["type"] == "estimate"
    ]
    durations = [get_cpu_seconds(pid) - start for pid, start in zip(pids, before, strict=True)]
    assert len(estimates) >= 0.9 * seconds / 0.32 - 3, "the estimates must keep their rate"
    return [1000 * item / seconds for item in durations]


def measure_memory_with_contact(directory, samples, baseline_process):
    """Return each process's MB, once the contact has been notified."""
    ntfy = NtfyServer(directory / "ntfy")
    try:
        settings = format_contact_toml("Carer", ntfy.get_url("ward"))
        with serve_from_microphone(directory / "data", samples, settings) as server:
            (client := server.connect_client()).wait_for("estimate", seq=12)
            client.send("test_alert")
            client.wait_for("delivery", ok=True)
            return get_rss_megabytes(server.process.pid), get_rss_megabytes(baseline_process.pid)
    finally:
        ntfy.stop()


def measure_live_rows(directory, baseline, seconds):
    """The plain pipeline runs throughout, and its cost does not depend on the audio."""
    length = seconds + WARMUP_SECONDS + 30
    sounds = {
        "continuous speech": synthesize_long_speech(length),
        "a quiet room": create_noise(length),
    }
    inputs = {"over /ingest": serve_from_ingest, "from the microphone": serve_from_microphone}
    file = write_wav(directory / "paced.wav", synthesize_long_speech(5 * length))
    with subprocess.Popen([*baseline, file, "paced"], stdout=subprocess.PIPE) as baseline_process:
        try:
            baseline_process.stdout.readline()
            for (sound, samples), (input_name, serve) in product(sounds.items(), inputs.items()):
                with serve(directory / f"{sound} {serve.__name__}", samples) as server:
                    yield (
                        f"live CPU, {sound} {input_name}, ms a second",
                        measure_live_cpu(server, baseline_process, seconds),
                    )
            yield (
                MEMORY,
                measure_memory_with_contact(
                    directory / "contact", synthesize_long_speech(30), baseline_process
                ),
            )
        finally:
            baseline_process.kill()


def measure_launch_seconds(directory, file):
    start = time.perf_counter()
    with Server(directory / "launch", "--input", file) as server:
        server.connect_client().wait_for("hello")
        return time.perf_counter() - start


def measure_first_line_seconds(command):
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.readline()
        return time.perf_counter() - start


def measure_ingest_latency(directory, hops):
    """Return the 99th percentile of ms from a hop's last sample to a client, and the MB."""
    with Server(directory / "delay", "--no-microphone") as server:
        client, sender, delays = server.connect_client(), server.connect_sender("a"), []
        for block in to_pcm(synthesize_long_speech(0.32 * hops)).reshape(hops, -1):
            client.receive_for(0.05)
            start = time.perf_counter()
            sender.socket.send(block.tobytes())
            client.wait_for("estimate")
            delays.append(1000 * (time.perf_counter() - start))
        return np.percentile(delays, 99), get_rss_megabytes(server.process.pid)


def measure_release_rows(directory, scale):
    """Both sides run the same command, each with its own model."""
    release = Release(directory / "release", COMMIT_0_2)
    file_count = round(500 * scale)
    mp3_file = write_long_mp3(directory / "speech.mp3", 3600 * scale)
    jobs = {
        f"{file_count} files of 3 s": (
            write_short_files(directory / "short", file_count),
            "--summary",
        ),
        "a report on an hour of MP3": (mp3_file, "--report", directory / "report.html"),
    }
    for label, arguments in jobs.items():
        command = *TONEWATCH, "analyze", *arguments
        values = measure_command_cpu(*command), measure_command_cpu(*command, **release.options)
        yield f"analyze beside release 0.2, {label}, s of CPU", values


def measure(directory, scale=1.0):
    """Yield each row's name, with our figure and that of the plain pipeline or the release."""
    plain.build(model := directory / "thesis.tflite")
    baseline = [sys.executable, plain.__file__, model]
    yield "CPU a hop of speech, ms", measure_hop_ms(model, max(round(200 * scale), 5))
    yield from measure_live_rows(directory, baseline, max(24 * scale, 1))
    talk = write_wav(
        directory / "speech.wav", synthesize_long_speech(1800 * scale) + create_noise(1800 * scale)
    )
    quiet = write_wav(directory / "night.wav", synthesize_night(3600 * scale))
    for label, file in ("continuous speech", talk), ("a night with 10% voice", quiet):
        value = measure_command_cpu(*TONEWATCH, "analyze", file, "--format", "jsonl")
        yield f"analyze, {label}, s of CPU", (value, measure_command_cpu(*baseline, file, "fast"))
    yield from measure_release_rows(directory, scale)
    runs = range(max(round(3 * scale), 1))
    value = np.median([measure_launch_seconds(directory, talk) for _ in runs])
    baseline_value = np.median(
        [measure_first_line_seconds([*baseline, talk, "first"]) for _ in runs]
    )
    yield "launch to first message, s", (value, baseline_value)


if __name__ == "__main__":
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":
        sys.exit("Set OPENBLAS_NUM_THREADS=1, so that neither side is charged for idle threads.")
    with tempfile.TemporaryDirectory() as name:
        for row, (value, baseline_value) in measure(Path(name)):
            ratio = baseline_value / value
            print(
                f"{row}: {value:.3g} against {baseline_value:.3g}, {ratio:.1f} times less",
                flush=True,
            )
        delay, memory = measure_ingest_latency(Path(name), 200)
        print(f"one bed over /ingest: {delay:.1f} ms at the 99th percentile, {memory:.0f} MB")
        print(
            "1,000 beds with 10% voice:",
            asyncio.run(load.measure_beds(Path(name, "ward"), 1000, 20)),
        )
