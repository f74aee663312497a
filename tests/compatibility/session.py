"""Sends every request type to a monitor and a station, and records all that they emit."""

import json
import re
import time
from contextlib import ExitStack

from tests.support.mosquitto import Mosquitto, Subscriber
from tests.support.scripted import write_open_alert
from tests.support.servers import Server, wait_until
from tests.support.sounds import create_noise, synthesize_long_speech, to_pcm, write_wav

BED_REQUESTS = [
    {"type": "verdict", "id": "ALERT", "verdict": "needed", "note": " Água "},
    {"type": "verdict", "id": "gone", "verdict": "needed"},
    {"type": "verdict", "id": "ALERT", "verdict": "maybe"},
    {"type": "verdict", "verdict": "needed"},
    {"type": "test_alert"},
    {"type": "acknowledge", "bed": "Room 4"},
    {"type": "acknowledge", "id": "gone"},
    {"type": "acknowledge"},
    {"type": "missed_event", "note": "Called for water"},
    {"type": "missed_event", "time": "yesterday"},
    {"type": "missed_event", "note": "x" * 301},
    {"type": "learn_voice"},
    {"type": "cancel_learning"},
    {"type": "forget_voice"},
    {"type": "visitors", "seconds": 60},
    {"type": "pause", "seconds": 1.5, "unknown_field": [1]},
    {"type": "learn_voice", "bed": "nowhere"},
    {"type": "pause"},
    {"type": "pause", "seconds": "long"},
    {"type": "pause", "seconds": 1e9},
    {"type": "resume", "bed": None},
    {"type": "accept_microphone"},
    {"type": "remove_bed"},
    {"type": "new_patient", "erase": "yes"},
    {"type": "new_patient", "seen": "all"},
    {"type": "new_patient", "erase": True, "seen": []},
    {"type": "erase_earlier"},
]
SERVER_REQUESTS = [
    {"type": "set_rules", "values": {"alert_noise": True}},
    {"type": "set_rules"},
    {"type": "set_monitor", "values": {"device": None}},
    {"type": "add_contact", "name": "Ann", "values": {"url": "CONTACT", "after_seconds": 60}},
    {"type": "add_contact", "values": {"url": "CONTACT"}},
    {"type": "change_contact", "name": "Ann", "values": {"language": "pt"}},
    {"type": "show_contact", "name": "Ann"},
    {"type": "test_contact", "contact": "Ann"},
    {"type": "test_contact", "contact": "Bob"},
    {"type": "test_contact"},
    {"type": "remove_contact", "name": "Ann"},
    {"type": "pair", "name": "Ann", "values": {"role": "view"}},
    {"type": "revoke", "name": "Ann"},
    {"type": "finish_setup"},
]


def record_session(directory, mock_server, monitor_options, station_options):
    """Return the responses by channel, and every message by its socket or MQTT topic."""
    # Its episode was last heard 4 s ago, so it lasts until the `new_patient` request.
    alert = write_open_alert(directory / "monitor" / "history.sqlite", time.time() + 80, "Room 4")
    substitutions = {"ALERT": alert["id"], "CONTACT": f"json://{mock_server.host}/ward"}
    audio = write_wav(directory / "talk.wav", synthesize_long_speech(120))
    with ExitStack() as stack:
        stack.callback((broker := Mosquitto(directory)).stop)
        subscriber, published = Subscriber(broker), []
        subscriber.client.message_callback_add("#", lambda _, __, item: published.append(item))
        mqtt = "--mqtt", broker.url
        station = Server(directory / "station", *mqtt, command="station", **station_options)
        station_client = stack.enter_context(station).connect_client()
        arguments = "--input", audio, "--bed", "Room 4", *mqtt
        monitor = Server(directory / "monitor", *arguments, **monitor_options)
        monitor_client = stack.enter_context(monitor).connect_client()
        station_client.wait_for("estimate", 30, sound="speech")

        def send_request(client, request):
            text = json.dumps(request | {"ref": (ref := len(client.messages))})
            client.socket.send(re.sub("ALERT|CONTACT", lambda m: substitutions[m[0]], text))
            while (message := json.loads(client.socket.recv(30))).get("ref") != ref:
                client.messages.append(message)
            client.messages.append(message)
            return {key: value for key, value in message.items() if key not in ("ref", "time")}

        # The station goes first, as only the first verdict finds the alert in the record.
        responses = {
            "station": [send_request(station_client, r) for r in BED_REQUESTS + SERVER_REQUESTS]
        }
        substitutions["ALERT"] = "erased"
        responses["monitor"] = [
            send_request(monitor_client, r) for r in BED_REQUESTS + SERVER_REQUESTS
        ]
        for index, request in enumerate([{"type": "finish_setup"}, {"type": "resume"}]):
            payload = json.dumps(request | {"ref": f"mqtt {index}"})
            subscriber.client.publish("tonewatch/Room 4/request", payload, 1)
        responses["routes"] = [
            sorted(json.loads(server.get(path)[1]))
            for server in (monitor, station)
            for path in ("/settings", "/whoami", "/healthz", "/timeline")
        ]
        responses["routes"].append(sorted(json.loads(station.get("/monitors")[1])["monitors"][0]))

        sender = monitor.connect_sender("Bay 2").socket
        sender.send(
            to_pcm(synthesize_long_speech(4)).tobytes() + to_pcm(create_noise(20)).tobytes()
        )
        station_client.wait_for("heard", 30, bed="Bay 2")
        sender.close()
        station_client.wait_for("alert", bed="Bay 2", cause="source")
        send_request(monitor_client, {"type": "remove_bed", "bed": "Bay 2", "erase": True})
        wait_until(
            lambda: (
                monitor_client.receive_for(0.1) is not None and monitor_client.get_messages("route")
            )
        )
        monitor.kill()
        station_client.wait_for("alert", cause="monitor_offline")
        broker.stop()
        station_client.wait_for("notice")
        subscriber.client.loop_stop()
    messages = [["monitor", message] for message in monitor_client.messages]
    messages += [["station", message] for message in station_client.messages]
    for item in published:
        if item.payload.startswith(b"{"):  # A history part is a JSON line followed by zlib data.
            channel = re.sub(r"tonewatch_\w+|Room 4|Bay 2|[0-9a-f]{12}$", "+", item.topic)
            messages.append([channel, json.loads(item.payload.partition(b"\n")[0])])
    return responses, messages


def get_schemas(messages):
    """Return the JSON types of the fields that each kind of message has on each channel."""
    schemas = {}
    for channel, message in messages:
        kind = " ".join([channel, *filter(None, map(message.get, ("type", "event")))])
        for name, value in message.items():
            json_type = "number" if type(value) in (int, float) else type(value).__name__
            if value is not None:
                schemas.setdefault(kind, {})[name] = json_type
    return schemas
