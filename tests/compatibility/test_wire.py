"""The messages and responses of release 0.2, as captured in the fixtures."""

import json

import pytest

from streamer.protocol.codec import decode, encode
from tests.compatibility.capture import FIXTURES
from tests.compatibility.session import get_schemas, record_session
from tests.support.release import COMMIT_0_2, Release

MESSAGES, RESPONSES = (
    json.loads((FIXTURES / f"{name}-4c1e6c1.json").read_text())
    for name in ("messages", "responses")
)


def test_every_released_message_is_encoded_as_it_was_decoded():
    samples = [
        message
        for channel, message in MESSAGES
        if "type" in message and not channel.endswith("/request")
    ]
    assert len({message["type"] for message in samples}) >= 12
    for message in samples:
        # Unlike a comparison of dicts, this distinguishes 60 from 60.0.
        encoded = json.loads(encode(decode(json.dumps(message))))
        assert json.dumps(encoded, sort_keys=True) == json.dumps(message, sort_keys=True)


@pytest.mark.parametrize("released_role", [None, "monitor", "station"])
def test_a_live_session_matches_the_release(tmp_path, mock_server, released_role):
    options = {"monitor": {}, "station": {}}
    if released_role:
        options[released_role] = Release(tmp_path / "release", COMMIT_0_2).options
    responses, messages = record_session(tmp_path, mock_server, *options.values())
    for keys, released_keys in zip(responses["routes"], RESPONSES["routes"], strict=True):
        assert set(released_keys) <= set(keys)  # A route may gain keys.
    for channel in "station", "monitor":
        for response, released in zip(responses[channel], RESPONSES[channel], strict=True):
            if released.get("reason", "").startswith("values must hold some of"):
                response["reason"] = response["reason"][: len(released["reason"])]  # So may a bed.
            assert response == released
    schemas = get_schemas(messages)
    for kind, expected in get_schemas(MESSAGES).items():
        if not kind.endswith(("monitor heartbeat", "station heartbeat")):  # Sent only when idle.
            # The model decides whether an estimate names an emotion.
            expected.pop("emotion", None)
            assert expected.items() <= schemas.get(kind, {}).items(), kind
