"""The command table."""

import json
import re

from streamer.app.commands import COMMANDS
from streamer.mqtt.broker import get_topic
from streamer.protocol.requests import REQUEST_TYPES
from streamer.server.tokens import VIEW, grant_token
from tests.support.mosquitto import Subscriber

# Enough fields to make a request of any type valid.
FIELDS = dict(bed="a", id="1", verdict="needed", seconds=1, contact="Ann", cause="calling")


def test_every_request_type_has_one_command_and_is_documented(pytestconfig):
    assert set(COMMANDS) == set(REQUEST_TYPES.values())
    manual = (pytestconfig.rootpath / "docs/protocol.md").read_text()
    assert REQUEST_TYPES.keys() <= set(re.findall(r"`(\w+)`", manual))


def test_a_viewing_token_is_refused_every_command(serve):
    server = serve("--no-microphone", "--host", "0.0.0.0")
    client = server.connect_client(f"/ws?token={grant_token(server.directory, 'Wall', VIEW).token}")
    for name in REQUEST_TYPES:
        client.send(name, ref=name, **FIELDS)
        assert client.wait_for("error", ref=name)["code"] == "view_only"


def test_server_commands_are_refused_over_mqtt(serve, broker, talk_file):
    subscriber = Subscriber(broker)
    serve("--input", talk_file, "--mqtt", broker.url, "--bed", "a")
    subscriber.wait_for(get_topic("a", "heartbeat"))
    names = [cls.type for cls, command in COMMANDS.items() if not command.crosses_mqtt]
    assert {"pair", "set_rules", "test_contact"} <= set(names)
    for name in names:
        payload = json.dumps({"type": name, "ref": name, **FIELDS})
        subscriber.client.publish(get_topic("a", "request"), payload, 1)
        assert (
            b"not accepted over MQTT"
            in subscriber.wait_for(get_topic("a", "error"), ref=name).payload
        )
