"""Home Assistant's commands.

They have their own topics, so that an access list can allow them without allowing `request`,
which can also erase a record.
"""

import json
import time

from streamer.errors import TonewatchError
from streamer.mqtt.broker import get_topic
from streamer.protocol.messages import Heard, Status
from streamer.protocol.requests import Acknowledge, Pause, Request, SetSensitivity, Visitors

ACTOR = "Home Assistant"
LIVE_HEARD_TYPE = "live/heard"  # Unlike `heard`, it is not replayed after an outage.
# A switch ends by itself, so that a forgotten one cannot silence a bed indefinitely.
PAUSE_SECONDS, VISITORS_SECONDS = 1800, 4 * 3600


def get_control_topic(bed: str, control: str) -> str:
    return get_topic(bed, f"set/{control}")


def parse_command(control: str, payload: bytes, status: Status) -> Request | None:
    """Return None if the mode is already on for longer than `ON` would turn it on."""
    match control, payload:
        case "acknowledge", b"PRESS":
            return Acknowledge(bed=status.bed, by=ACTOR)
        case "sensitivity", _:
            sensitivity = payload.decode(errors="replace")
            return SetSensitivity(bed=status.bed, by=ACTOR, sensitivity=sensitivity)
        case "pause" | "visitors", b"ON" | b"OFF":
            request_type, seconds, until = {
                "pause": (Pause, PAUSE_SECONDS, status.paused_until),
                "visitors": (Visitors, VISITORS_SECONDS, status.visitors_until),
            }[control]
            if payload == b"ON" and (until or 0) > time.time() + seconds:
                return None
            return request_type(bed=status.bed, by=ACTOR, seconds=seconds * (payload == b"ON"))
    raise TonewatchError(f"the control {control[:32]!r} does not accept {payload[:32]!r}")


def encode_heard_event(heard: Heard) -> str:
    """Return the payload of the event entity."""
    fields = {"seconds": heard.seconds, "count": heard.count, "level_db": heard.level_db}
    return json.dumps({"event_type": heard.what, **fields})
