"""Publishes a monitor's beds to the broker, over one connection each."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial

from streamer.mqtt.bed_connection import (
    RETRY_SECONDS,
    BedConnection,
    PublisherContext,
    clear_retained_topics,
)
from streamer.mqtt.broker import HEARTBEAT_SECONDS, Broker, aiomqtt, get_topic
from streamer.mqtt.controls import LIVE_HEARD_TYPE, encode_heard_event
from streamer.pipeline.beds import BedManager
from streamer.pipeline.hub import Hub
from streamer.pipeline.supervisor import SupervisedTasks, Supervisor
from streamer.protocol.messages import (
    RENAMED_TO,
    Alert,
    BedMessage,
    Event,
    Heard,
    Message,
    Route,
    Status,
)
from streamer.protocol.requests import RequestExecutor
from streamer.reports.document import DocumentReader

_POLL_SECONDS = 0.25


class Publisher:
    routes = (Route("mqtt"), Route("station"))

    def __init__(
        self,
        broker: Broker,
        hub: Hub,
        supervisor: Supervisor,
        beds: BedManager,
        execute: RequestExecutor,
        read_history: DocumentReader,
    ) -> None:
        self._tasks = SupervisedTasks(supervisor, "MQTT link")
        request_tasks = SupervisedTasks(supervisor, "MQTT link")
        self._context = PublisherContext(broker, hub, beds, execute, read_history, request_tasks)
        self._connections: dict[str, BedConnection] = {}
        hub.listeners.append(self._on_message)

    async def close(self) -> None:
        for connection in self._connections.values():
            connection.close()
        if self._tasks.running:
            await asyncio.wait(self._tasks.running, timeout=2)

    def clear_retired_beds(self) -> None:
        """Remove the names that only the previous process used from the broker."""
        for name in self._context.beds.retired_names:
            self._tasks.start_with_restart(partial(self._clear_former_name, name))

    def _on_message(self, message: Message, text: str) -> None:
        if not isinstance(message, BedMessage):
            return
        if not (connection := self._connections.get(message.bed)):
            connection = self._connections[message.bed] = BedConnection(message.bed, self._context)
            self._tasks.start_with_restart(connection.run)
        if isinstance(message, Status):
            connection.is_renamed = False
        elif isinstance(message, Event) and RENAMED_TO in message.values:
            connection.is_renamed = True
            self._tasks.start(partial(self._finish_rename, message.bed, connection, text))
            return
        connection.enqueue(message.type, text)
        if isinstance(message, Heard):
            connection.enqueue(LIVE_HEARD_TYPE, encode_heard_event(message))
        if isinstance(message, Alert) and message.is_waiting_test:
            self._tasks.start_with_restart(connection.test_broker_route)
            self._tasks.start_with_restart(connection.test_station_route)
        if isinstance(message, Event) and message.event == "removed":
            self._connections.pop(message.bed).close(is_removed=True)

    async def _finish_rename(self, old_name: str, connection: BedConnection, removal: str) -> None:
        """If the broker refuses the new name, leave `old_name` offline, to show as lost."""
        primary = await self._wait_for_primary(lambda new: new.is_accepted or new.is_refused)
        if not connection.is_renamed or self._connections.get(old_name) is not connection:
            return  # The name is in use again.
        del self._connections[old_name]
        if primary.is_accepted:
            connection.enqueue(Event.type, removal)
            connection.close(is_removed=True)
        else:
            connection.close()
            await self._clear_former_name(old_name)

    async def _clear_former_name(self, name: str) -> None:
        """Remove `name` once the broker accepts the present one, unless a monitor is using it."""

        async def clear_if_offline(client: aiomqtt.Client) -> None:
            await client.subscribe(get_topic(name, "availability"))
            with contextlib.suppress(TimeoutError):
                retained = await asyncio.wait_for(anext(client.messages), HEARTBEAT_SECONDS)
                if retained.payload == b"offline" and name not in self._connections:
                    await clear_retained_topics(client, name)

        if self._context.beds.primary_source:
            await self._wait_for_primary(lambda primary: primary.is_accepted)
        run_session = self._context.broker.run_with_reconnect
        await run_session(clear_if_offline, lambda _: None, RETRY_SECONDS)

    async def _wait_for_primary(self, predicate: Callable[[BedConnection], bool]) -> BedConnection:
        """Return the connection of the monitor's own bed, once it satisfies `predicate`."""
        while True:
            connection = self._connections.get(self._context.beds.primary_name)
            if connection and predicate(connection):
                return connection
            await asyncio.sleep(_POLL_SECONDS)
