"""Notification latency through a real ntfy server, and the memory that a contact adds."""

import asyncio
import json
import statistics
import tempfile
import threading
import time
import urllib.request
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import psutil

from streamer.config.settings import Contact
from streamer.notifications import policy
from streamer.protocol.times import parse_time
from tests.support import sounds
from tests.support.mock_services import MockServer
from tests.support.mosquitto import Mosquitto
from tests.support.notifications import (
    get_scream_command,
    make_alert,
    run_notifications,
    trigger_scream,
    wait_until_async,
)
from tests.support.ntfy import NtfyServer, format_contact_toml, trigger_action
from tests.support.servers import Server, wait_until

ROUND_COUNT, DELAY_SECONDS = 4, 3


class Subscriber:
    """Records the arrival time of each notification that has a button."""

    def __init__(self, ntfy, topic):
        self.pushes = []
        stream = urllib.request.urlopen(f"http://127.0.0.1:{ntfy.port}/{topic}/json")
        threading.Thread(target=self._read_stream, args=[stream], daemon=True).start()

    def _read_stream(self, stream):
        for message in map(json.loads, stream):
            if "actions" in message:
                self.pushes.append(message | {"arrived": time.time()})

    def wait_for_push(self, index, timeout_seconds=15):
        return wait_until(lambda: self.pushes[index:], timeout_seconds)[0]


@contextmanager
def run_ntfy(directory):
    """Each measurement gets a new server, so that none waits for the request limit."""
    ntfy = NtfyServer(Path(tempfile.mkdtemp(dir=directory), "ntfy"))
    try:
        yield ntfy
    finally:
        ntfy.stop()


def print_latency(label, seconds):
    print(f"{label}: median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s")


def measure_escalation(directory, ntfy, speech_path):
    subscribers = Subscriber(ntfy, "a"), Subscriber(ntfy, "b")
    settings = format_contact_toml("A", ntfy.get_url("a")) + format_contact_toml(
        "B", ntfy.get_url("b"), DELAY_SECONDS
    )
    first_latencies, second_latencies, acknowledge_latencies = [], [], []
    with Server(
        directory / "turn", "--input", speech_path, settings=settings, program=get_scream_command()
    ) as server:
        client = server.connect_client()
        for index in range(ROUND_COUNT):
            raised_at = parse_time(trigger_scream(client)["time"])
            first_latencies.append(subscribers[0].wait_for_push(index)["arrived"] - raised_at)
            second_latencies.append(
                subscribers[1].wait_for_push(index)["arrived"] - raised_at - DELAY_SECONDS
            )
            pressed_at = time.time()
            trigger_action(subscribers[1].pushes[index])
            client.wait_for("alert", state="acknowledged", by="B")
            acknowledge_latencies.append(time.time() - pressed_at)
            client.send("new_patient")
            client.wait_for("reply", request="new_patient")
    print_latency("Alert to the first contact", first_latencies)
    print_latency("To the second, past its delay", second_latencies)
    print_latency("Button to the screens", acknowledge_latencies)


async def measure_failover(directory, ntfy, scheme, lead_seconds):
    """The next contact's delay is 10 minutes. The faults precede distress by `lead_seconds`."""
    stalled_server, subscriber = MockServer(), Subscriber(ntfy, topic := f"{scheme}{lead_seconds}")
    stalled_server.is_stalling = True
    contacts = (
        Contact(name="Stalled", url=f"{scheme}://{stalled_server.host}/a"),
        Contact(name="Next", url=ntfy.get_url(topic), after_seconds=600),
    )
    (directory / topic).mkdir()
    async with run_notifications(directory / topic, contacts=contacts) as harness:
        harness.hub.publish(make_alert(f"f{n}", kind="technical", cause=f"c{n}") for n in range(50))
        await asyncio.sleep(lead_seconds)
        harness.hub.publish([alert := make_alert()])
        pushes = await wait_until_async(
            lambda: [r for r in subscriber.pushes if r["title"].startswith("Distress")]
        )
    stalled_server.close()
    return pushes[0]["arrived"] - alert.time


def measure_offline_monitor(directory, ntfy, speech_path):
    broker, subscriber = Mosquitto(directory), Subscriber(ntfy, "desk")
    settings = format_contact_toml("Desk", ntfy.get_url("desk"))
    try:
        with Server(
            directory / "desk", "--mqtt", broker.url, command="station", settings=settings
        ) as station:
            with Server(directory / "bed", "--input", speech_path, "--mqtt", broker.url):
                station.connect_client().wait_for("estimate")
            killed_at = time.time()
            latency = subscriber.wait_for_push(0, 90)["arrived"] - killed_at
            print(f"Kill to the station's contact: {latency:.1f} s")
    finally:
        broker.stop()


def measure_memory(directory, ntfy, speech_path):
    mock = MockServer()
    for name, url in (
        ("no", None),
        ("an ntfy", ntfy.get_url("m")),
        ("an Apprise", f"json://{mock.host}"),
    ):
        settings = format_contact_toml("A", url) if url else ""
        with Server(directory / name, "--input", speech_path, settings=settings) as server:
            client = server.connect_client()
            client.send("test_alert")
            client.wait_for("estimate", seq=8)
            size = psutil.Process(server.process.pid).memory_info().rss
            print(f"Memory with {name} contact: {size / 1e6:.0f} MB")
    mock.close()


def main(directory):
    speech_path = sounds.write_wav(directory / "talk.wav", sounds.synthesize_long_speech(120))
    with run_ntfy(directory) as ntfy:
        measure_escalation(directory, ntfy, speech_path)
    policy.GRACE_SECONDS = 0
    latencies = []
    for scheme, lead_seconds in product(("ntfy", "json"), (0, 1, 11)):
        with run_ntfy(directory) as ntfy:
            latencies.append(asyncio.run(measure_failover(directory, ntfy, scheme, lead_seconds)))
    print_latency("Past a stalled contact and 50 faults", latencies)
    for measure in measure_offline_monitor, measure_memory:
        with run_ntfy(directory) as ntfy:
            measure(directory, ntfy, speech_path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
