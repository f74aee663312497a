"""Malformed payloads, requests and queries, sent to a real monitor and a real station."""

import json
import random
import re
from urllib.parse import urlencode

from streamer.mqtt.broker import get_topic
from streamer.protocol.requests import REQUEST_TYPES
from tests.support.mosquitto import Subscriber
from tests.support.samples import SAMPLES

TEXTS = ["", " ", "\ud800", "\0", "x" * 300, "../..", "/", "Europe", "<b>", "{0}", "%s", "²", "٣"]
TEXTS += [
    "-1",
    "1e9",
    "9" * 5000,
    "nan",
    "600",
    "0001-01-01",
    "9999-12-31T23:59-23:00",
    "2027-13-01",
]
VALUES = [*TEXTS, None, True, -1, 0, 1.5, 2**63, 1e308, [], [[]], ["\ud800"], {}, {"\ud800": None}]
RAW_PAYLOADS = [b"\xff\xfe", b"[" * 3000, b"null", b"NaN", b'{"type": 1e999}', b"1" * 4400]
PYTHON_ERROR = re.compile(
    "Traceback|Error|Errno|invalid literal|isoformat|object (has|is|of)|codec|out of range"
    "|ZoneInfo|Exceeds|null byte|Failed to open|crashed"
)


def corrupt_field(generator, fields, extra_keys=()):
    return json.dumps(fields | {generator.choice([*fields, *extra_keys]): generator.choice(VALUES)})


def test_malformed_input_crashes_nothing_and_leaks_no_python_error(serve, broker, talk_file):
    generator, subscriber = random.Random(0), Subscriber(broker)
    monitor = serve("--input", talk_file, "--mqtt", broker.url, "--bed", "a")
    station = serve("--mqtt", broker.url, command="station", subdirectory="station")
    station.connect_client().wait_for("estimate")
    clients = [monitor.connect_client(), station.connect_client()]
    alert = next(sample for sample in SAMPLES if sample["type"] == "alert")
    subscriber.client.publish(get_topic("b", "alert"), json.dumps(alert | {"id": "\ud800"}), 1)
    for sample in generator.choices([*SAMPLES, dict(type="open_alerts", alerts=[alert])], k=500):
        payload = corrupt_field(generator, sample, ["monitor", "values"])
        subscriber.client.publish(
            get_topic(generator.choice(["b", "", "\u202e"]), sample["type"]), payload
        )
    requests = [
        corrupt_field(
            generator,
            dict(type=generator.choice(list(REQUEST_TYPES)), bed="a", seconds=0),
            ["id", "seen", "erase", "by"],
        )
        for _ in range(100)
    ]
    for request in *requests, *RAW_PAYLOADS:
        subscriber.client.publish(get_topic("a", "request"), request, 1).wait_for_publish()
        for client in clients:
            client.socket.send(request)
    responses = []
    for server, bed in (monitor, "a"), (station, "a"):
        for key in "bed", "seconds", "zone", "from", "to", "format":
            path = (
                "/export"
                if key in ("from", "to", "format")
                else generator.choice(["/timeline", "/report"])
            )
            for text in TEXTS:
                query = urlencode({"bed": bed, key: text}, errors="surrogatepass")
                status, body, _ = server.get(f"{path}?{query}")
                assert status in (200, 400), (query, body)
                responses += [body] * (status == 400)
    for client in clients:
        client.send("test_alert", bed="a", ref="last")
        client.wait_for("reply", ref="last")
        responses += [
            str(message.get("reason", message.get("notice"))) for message in client.messages
        ]
    assert len(responses) > 200
    assert [response for response in responses if PYTHON_ERROR.search(response)] == []
    assert "?" in station.get("/timeline?bed=b")[1]  # The first alert's surrogate was replaced.
    logs = (
        path.read_text() for server in (monitor, station) for path in server.directory.glob("*.log")
    )
    assert "Traceback" not in "".join(logs)
