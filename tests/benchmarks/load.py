"""Many clients, many beds on one core, and many monitors on a broker."""

import asyncio
import contextlib
import json
import math
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
from websockets.asyncio.client import connect
from websockets.frames import Frame, Opcode

from streamer.pipeline.hub import Hub
from streamer.protocol.messages import Alert
from tests.support.estimates import CHAT
from tests.support.mosquitto import Mosquitto
from tests.support.publishing import create_publisher
from tests.support.scripted import ScriptedBed
from tests.support.servers import Server
from tests.support.sounds import synthesize_long_speech, synthesize_night, to_pcm

JOINS_PER_FRAME, WARMUP_FRAMES = 10, 32


def open_socket(url):
    return connect(url, proxy=None, ping_interval=None, max_queue=None, open_timeout=60)


async def measure_beds(directory, count, seconds, clients=1, stalled=0, sound=synthesize_night):
    """Send audio in real time. Return each estimate's delay from its hop's last sample.

    Each bed starts at a different offset in the audio. Beds join one by one, and are timed after
    a warm-up, as the network runs on the first 4 s of any stream.
    """
    # Framed beforehand, so that the senders need much less than a core.
    frames = [
        Frame(Opcode.BINARY, block.tobytes()).serialize(mask=True)
        for block in to_pcm(sound(1200 * 0.32)).reshape(2400, -1)
    ]
    join_frame_count = math.ceil(count / JOINS_PER_FRAME)
    first_timed_frame = join_frame_count + (WARMUP_FRAMES if count > JOINS_PER_FRAME else 0)
    last = first_timed_frame + round(seconds / 0.16)
    delays, gaps, expected, received = [], [], 0, 0
    with Server(directory, "--no-microphone") as server, contextlib.ExitStack() as stack:
        cores, process = sorted(os.sched_getaffinity(0)), psutil.Process(server.process.pid)
        for thread in process.threads():
            with contextlib.suppress(ProcessLookupError):  # It may just have ended.
                os.sched_setaffinity(thread.id, cores[:1])
        os.sched_setaffinity(0, cores[1:] or cores)
        stack.callback(os.sched_setaffinity, 0, cores)
        for _ in range(stalled):
            stack.enter_context(server.connect_stalled_client())
        listeners = [await open_socket(f"{server.ws}/ws") for _ in range(clients)]
        senders, start = {}, time.perf_counter() + 1

        def get_due_time(bed, number):
            return start + 0.16 * (number + bed / count)

        async def listen(socket):
            nonlocal received
            async for text in socket:
                message = json.loads(text)
                if message["type"] == "estimate":
                    received += 1
                    bed = int(message["bed"])
                    number = senders[bed][1] + round(message["offset"] / 0.16) - 1
                    if number >= first_timed_frame:
                        delays.append(time.perf_counter() - get_due_time(bed, number))
                elif message.get("event") == "gap":
                    gaps.append(message)

        async def join(bed):
            await asyncio.sleep(get_due_time(0, bed % join_frame_count - 3) - time.perf_counter())
            socket = await open_socket(f"{server.ws}/ingest?bed={bed}")
            senders[bed] = (
                socket,
                max(bed % join_frame_count, int((time.perf_counter() - start) / 0.16) + 2),
            )

        tasks = [
            asyncio.create_task(job) for job in (*map(listen, listeners), *map(join, range(count)))
        ]
        for number in range(last):
            if number == first_timed_frame:
                cpu = sum(process.cpu_times()[:2])
            for bed in range(count):
                if (wait := get_due_time(bed, number) - time.perf_counter()) > 0:
                    await asyncio.sleep(wait)
                socket, first = senders.get(bed, (None, last))
                if number >= first:
                    frame_index = bed * len(frames) // count + number - first
                    socket.transport.write(frames[frame_index % len(frames)])
                    expected += clients * ((number - first) % 2)
            await asyncio.sleep(0)
        cpu, memory = sum(process.cpu_times()[:2]) - cpu, process.memory_info().rss
        await asyncio.sleep(1)
        for task in tasks:
            task.cancel()
        for socket in [socket for socket, _ in senders.values()] + listeners:
            socket.transport.abort()
    return {
        "beds": len(senders),
        "missing": expected - received,
        "gaps": len(gaps),
        "p99 ms": round(1000 * float(np.percentile(delays, 99)), 1),
        "CPU %": round(100 * cpu / seconds),
        "MB": round(memory / 1e6),
    }


async def measure_monitors(directory, count, seconds, measure_page=None):
    """Monitors are the product's own publisher, fed synthetic estimates and alerts."""

    broker, hub, raised_at, received_at = Mosquitto(directory), Hub(), {}, {}
    publisher = create_publisher(broker, hub)
    status, estimate = ScriptedBed().feed_audio(0.32, **CHAT).messages
    names = [f"bed {number}" for number in range(count)]

    async def publish_estimates():
        for tick in range(10**9):
            get_due_time, now = time.perf_counter() + 0.02, time.time()
            hub.publish(replace(estimate, bed=name, time=now) for name in names[tick % 16 :: 16])
            await asyncio.sleep(get_due_time - time.perf_counter())

    async def raise_alerts(tag, during):
        for name in names:
            raised_at[alert_id := f"{tag} {name}"] = time.perf_counter()
            fields = dict(kind="distress", cause="speech", state="raised", reason="Made up.")
            now = time.time()
            hub.publish([Alert(id=alert_id, bed=name, time=now, since=now, **fields)])
            await asyncio.sleep(during / count)

    async def listen(socket):
        async for text in socket:
            if '"alert"' in text:
                received_at.setdefault(json.loads(text)["id"], time.perf_counter())

    with Server(directory / "station", "--mqtt", broker.url, command="station") as station:
        socket = await open_socket(f"{station.ws}/ws")
        hub.publish(replace(status, bed=name) for name in names)
        tasks = [asyncio.create_task(job) for job in (listen(socket), publish_estimates())]
        await asyncio.sleep(1 + count / 50)
        await raise_alerts("before", seconds)
        await asyncio.sleep(1)
        slowest = max(received_at.get(alert_id, np.inf) - at for alert_id, at in raised_at.items())
        page = await asyncio.to_thread(measure_page, station.url, count) if measure_page else {}
        during = asyncio.create_task(raise_alerts("during", 5))
        await asyncio.sleep(1)
        broker.stop()
        await asyncio.sleep(2)
        broker.start()
        await during
        deadline = time.perf_counter() + 30
        while raised_at.keys() - received_at.keys() and time.perf_counter() < deadline:
            await asyncio.sleep(0.1)
        for task in tasks:
            task.cancel()
        await publisher.close()
        await socket.close()
    broker.stop()
    return {
        "alerts": len(raised_at),
        "lost": len(raised_at.keys() - received_at.keys()),
        "slowest s": round(slowest, 3),
        **page,
    }


def measure_ward_page(url, count):
    import shutil

    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        page.goto(url)
        page.wait_for_selector(f"#tiles li:nth-child({count})", state="attached")
        return {"page s": round(time.perf_counter() - start, 2)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for label, count, options in [
            ("200 clients", 1, dict(clients=180, stalled=20, sound=synthesize_long_speech)),
            ("continuous speech", 250, dict(sound=synthesize_long_speech)),
            *(("10% voice", count, {}) for count in (500, 650, 750, 1000)),
        ]:
            result = asyncio.run(measure_beds(directory / str(count), count, 20, **options))
            print(f"{label}: {result}", flush=True)
        print("500 monitors:", asyncio.run(measure_monitors(directory, 500, 15, measure_ward_page)))
