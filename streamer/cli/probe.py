"""Checks the health of the installed service, so that the installer can verify an update."""

import json
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from websockets import WebSocketException
from websockets.sync.client import connect

from streamer.errors import TonewatchError
from streamer.protocol.faults import FAULTS
from streamer.protocol.messages import WORKING_STATES
from streamer.send.sender import SENDING_STATUS
from streamer.server.tokens import read_tokens
from streamer.system import systemd
from streamer.system.data_directory import find_running_server

# `STABLE_SECONDS` exceeds both the detection of a dead input and systemd's restart delay.
STABLE_SECONDS, TIMEOUT_SECONDS = 12, 60
_LISTEN_SECONDS = 1.5


@dataclass(frozen=True)
class Health:
    invocation_id: str | None = None  # None if the service does not respond.
    listening_count: int = 0  # Of beds.
    blocking_faults: list[str] = field(default_factory=list)  # Those with `Fault.fails_update`.
    descriptions: list[str] = field(default_factory=list)  # Sentences for the user.

    def is_as_good_as(self, baseline: Health) -> bool:
        """A fault that existed before the update does not count against the new version."""
        has_new_fault = not set(self.blocking_faults) <= set(baseline.blocking_faults)
        has_all_beds = self.listening_count >= baseline.listening_count
        return bool(self.invocation_id) and has_all_beds and not has_new_fault


def get_health(directory: Path) -> Health:
    unit = systemd.get_unit_properties("ActiveState", "InvocationID", "StatusText")
    if unit["ActiveState"] != "active":
        return Health(descriptions=["The service is not running."])
    if systemd.get_installed_role() == "sender":
        is_sending = unit["StatusText"].startswith(SENDING_STATUS)
        return Health(unit["InvocationID"], is_sending, [], [unit["StatusText"]] * (not is_sending))
    try:
        messages = _collect_messages(directory)
    except (TonewatchError, OSError, WebSocketException) as error:
        return Health(descriptions=[f"The service does not answer: {error}"])
    statuses = {m["bed"]: m for m in messages if m["type"] == "status"}.values()
    codes = {problem["code"] for status in statuses for problem in status.get("problems", ())}
    descriptions = [f"{s['bed']}: {s['reason']}" for s in statuses if s.get("reason")]
    descriptions += [m["notice"] for m in messages if m.get("notice")][-1:]
    listening_count = sum(status["state"] in WORKING_STATES for status in statuses)
    blocking_faults = [code for code in FAULTS if code in codes and FAULTS[code].fails_update]
    if messages[0].get("station"):  # The faults of its monitors do not fail a station's update.
        blocking_faults = []
    return Health(unit["InvocationID"], listening_count, blocking_faults, descriptions)


def wait_until_stable(directory: Path, baseline: Health) -> Health:
    """Wait until one invocation has matched `baseline` for `STABLE_SECONDS`, or raise."""
    start = time.monotonic()
    invocation_id, stable_since, last_failure = None, start, Health()
    while stable_since < start + TIMEOUT_SECONDS:
        current = get_health(directory)
        if not current.is_as_good_as(baseline):
            invocation_id, stable_since, last_failure = None, time.monotonic(), current
        elif current.invocation_id != invocation_id:
            invocation_id, stable_since = current.invocation_id, time.monotonic()
        elif time.monotonic() - stable_since >= STABLE_SECONDS:
            return current
        time.sleep(1)
    bed_counts = f"It hears {last_failure.listening_count} of {baseline.listening_count} beds."
    causes = " ".join(last_failure.descriptions) or bed_counts
    raise TonewatchError(f"the service did not come up healthy. {causes}")


def _collect_messages(directory: Path) -> list[dict[str, Any]]:
    if not (address := find_running_server(directory)):
        raise TonewatchError(f"no server is using {directory}")
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address.host, address.host)
    url = address._replace(host=host).url.replace("http", "ws", 1)
    headers = {}
    with suppress(OSError, TonewatchError):  # A server on loopback has no tokens.
        headers["Authorization"] = f"Bearer {read_tokens(directory).view}"
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # The port is our own, whatever its name.
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    with connect(
        f"{url}ws", ssl=tls if address.tls else None, additional_headers=headers, proxy=None
    ) as connection:
        messages, deadline = [json.loads(connection.recv(10))], time.monotonic() + _LISTEN_SECONDS
        with suppress(TimeoutError):
            while (remaining := deadline - time.monotonic()) > 0:
                messages.append(json.loads(connection.recv(remaining)))
    return messages
