"""Broadcasts the hub's messages to the clients of /ws, without waiting for any of them."""

import asyncio
import time
from dataclasses import replace

from websockets.asyncio.server import ServerConnection, broadcast

from streamer.pipeline.hub import Hub
from streamer.pipeline.periodic import MAX_INTERVAL_SECONDS
from streamer.protocol.codec import encode
from streamer.protocol.messages import Heartbeat, Hello, Message, SettingsChanged

MAX_BACKLOG_BYTES = 1 << 18
HEARTBEAT_SECONDS = 1.0


def send_message(connection: ServerConnection, message: Message) -> None:
    """Send without awaiting, so that the message stays in order with broadcasts."""
    broadcast([connection], encode(message))


class Clients:
    def __init__(self, hub: Hub) -> None:
        self._hub, self._last_sent_at = hub, 0.0
        self._backlog_limits: dict[ServerConnection, int] = {}
        hub.listeners.append(self._broadcast_message)

    def __len__(self) -> int:
        return len(self._backlog_limits)

    def add(self, connection: ServerConnection, hello: Hello) -> None:
        """Send the current state and subscribe in one step, so that no message is missed."""
        hub = self._hub
        hello = replace(hello, notice=hub.notice, problems=tuple(hub.problems))
        for message in hello, *hub.statuses.values(), *hub.get_open_alerts():
            send_message(connection, message)
        initial_bytes = connection.transport.get_write_buffer_size()
        self._backlog_limits[connection] = MAX_BACKLOG_BYTES + initial_bytes

    def remove(self, connection: ServerConnection) -> None:
        del self._backlog_limits[connection]

    def notify_settings_changed(self) -> None:
        self._hub.publish([SettingsChanged()])

    def schedule_heartbeat(self) -> None:
        """Call it periodically. It sets a timer only if a heartbeat is due before the next call."""
        delay = self._last_sent_at + HEARTBEAT_SECONDS - time.monotonic()
        if delay < MAX_INTERVAL_SECONDS:
            asyncio.get_running_loop().call_later(delay, self._send_heartbeat, self._last_sent_at)

    def _send_heartbeat(self, last_sent_at: float) -> None:
        if self._last_sent_at == last_sent_at:
            self._hub.publish([Heartbeat()])

    def _broadcast_message(self, message: Message, text: str) -> None:
        self._last_sent_at = time.monotonic()
        broadcast(self._backlog_limits, text)
        for connection, limit in self._backlog_limits.items():
            # Pings cannot time out a client that does not read, as they queue behind its backlog.
            if connection.transport.get_write_buffer_size() > limit:
                connection.transport.abort()
