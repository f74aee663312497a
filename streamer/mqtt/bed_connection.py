"""One bed's connection to the broker. MQTT allows only one last will for each connection."""

import asyncio
import contextlib
import logging
import secrets
from collections import deque
from dataclasses import dataclass, replace
from functools import partial

from streamer.errors import TonewatchError
from streamer.mqtt.broker import (
    HEARTBEAT_SECONDS,
    RETAINED_TYPES,
    TEST_RECEIPT,
    Broker,
    aiomqtt,
    get_topic,
    ping_broker,
)
from streamer.mqtt.controls import ACTOR, get_control_topic, parse_command
from streamer.mqtt.discovery import BIRTH_TOPIC, create_discovery_messages
from streamer.mqtt.history_server import MAX_PENDING_RESPONSES, HistoryRpcServer
from streamer.mqtt.wire import RECORD_LEVEL, REQUEST_LEVEL, StationRecord, get_history_topic
from streamer.pipeline.beds import BedManager
from streamer.pipeline.hub import Hub
from streamer.pipeline.supervisor import SupervisedTasks
from streamer.protocol.codec import DecodeError, encode, from_object, parse_object, to_json
from streamer.protocol.details import create_route_result
from streamer.protocol.messages import (
    CLEARED,
    DISTRESS,
    NO_VALUES,
    RAISED,
    SUPERSEDED,
    TECHNICAL,
    Delivery,
    Heartbeat,
    OpenAlerts,
    Problem,
    Route,
    Values,
)
from streamer.protocol.requests import MQTT, Request, RequestExecutor, Response, answer_request
from streamer.reports.document import DocumentReader

log = logging.getLogger(__name__)

MAX_MISSED_ECHOES = 2
TEST_TIMEOUT_SECONDS = 5.0
RETRY_SECONDS = 1.5
MAX_QUEUED, MAX_QUEUED_ESTIMATES = 10_000, 200
BACKLOG_DELAY_SECONDS = 1.0  # After an outage, stations must resubscribe before the backlog goes.
_BUFFERED_TYPES = ("alert", "event", "heard", "delivery")  # Others are stale after an outage.


@dataclass(frozen=True)
class PublisherContext:
    broker: Broker
    hub: Hub
    beds: BedManager
    execute: RequestExecutor
    read_history: DocumentReader
    tasks: SupervisedTasks


class BedConnection:
    def __init__(self, bed: str, context: PublisherContext) -> None:
        self._bed, self._context, self._hub = bed, context, context.hub
        self._loop = asyncio.get_running_loop()
        self._set_fault = partial(context.beds.set_bed_fault, bed)
        self._instance_id = secrets.token_hex(6)  # Never stored, as SD cards get cloned.
        self._queue: deque[tuple[str, str]] = deque(maxlen=MAX_QUEUED)  # Of (type, JSON).
        self._chunks: deque[tuple[str, bytes]] = deque(maxlen=2 * MAX_PENDING_RESPONSES)
        self._has_work, self._echo_received = asyncio.Event(), asyncio.Event()
        self._receipt_received: asyncio.Event | None = None  # Set only during a test.
        self._is_connected = self._is_closing = self._is_removed = False
        self._is_testing = False
        self.is_accepted = self.is_refused = False  # By the broker's access list.
        self.is_renamed = False  # If so, the hub no longer has this bed name.
        self._heartbeat = encode(Heartbeat(bed=bed, monitor=self._instance_id))
        self._next_heartbeat_at, self._missed_echo_count = 0.0, 0
        self._outage_values: Values | None = None
        self._refusal_values: Values = {"topic": get_topic(bed, "#")}
        self._last_clash_at: float | None = None
        self._history_topic = get_history_topic(bed, REQUEST_LEVEL)
        self._record_topic = get_history_topic(bed, RECORD_LEVEL)
        self._history_server = HistoryRpcServer(
            bed, self._instance_id, context.read_history, context.tasks, self._enqueue_chunk
        )

    async def run(self) -> None:
        will_topic = get_topic(self._bed, "availability")
        await self._context.broker.run_with_reconnect(
            self._run_session, self._on_disconnect, RETRY_SECONDS, will_topic
        )

    def close(self, is_removed: bool = False) -> None:
        self._is_closing, self._is_removed = True, is_removed
        self._has_work.set()

    def enqueue(self, message_type: str, text: str) -> None:
        has_room = message_type != "estimate" or len(self._queue) < MAX_QUEUED_ESTIMATES
        if message_type in _BUFFERED_TYPES or (self._is_connected and has_room):
            self._queue.append((message_type, text))
            self._has_work.set()

    async def test_broker_route(self) -> None:
        """Wait for a heartbeat's echo, because a broker drops a forbidden message silently."""
        if self._is_testing:
            return
        self._is_testing, self._next_heartbeat_at, error = True, 0.0, None
        self._echo_received.clear()
        try:
            await asyncio.wait_for(self._echo_received.wait(), TEST_TIMEOUT_SECONDS)
        except TimeoutError:
            error = Problem("broker_silent")
            if self._outage_values:
                error = Problem("broker", self._outage_values)
            elif self.is_refused:
                error = Problem("broker_refuses", self._refusal_values)
        self._is_testing = False
        self._publish_route_result("mqtt", error)

    async def test_station_route(self) -> None:
        if self._receipt_received:
            return
        self._receipt_received, error = asyncio.Event(), None
        try:
            await asyncio.wait_for(self._receipt_received.wait(), TEST_TIMEOUT_SECONDS + 1)
        except TimeoutError:
            error = Problem("station_silent")
        self._receipt_received = None
        self._publish_route_result("station", error)

    def _publish_route_result(self, route: str, error: Problem | None) -> None:
        if not self._is_closing:
            self._hub.publish([create_route_result(self._bed, Route(route), error)])

    def _enqueue_chunk(self, topic: str, payload: bytes) -> None:
        self._chunks.append((topic, payload))
        self._has_work.set()

    def _on_disconnect(self, values: Values) -> None:
        if self._is_closing:
            raise asyncio.CancelledError
        self._is_connected, self._outage_values = False, values
        buffered = (item for item in self._queue if item[0] in _BUFFERED_TYPES)
        self._queue = deque(buffered, MAX_QUEUED)
        self._set_fault("broker", values)

    async def _run_session(self, client: aiomqtt.Client) -> None:
        bed = self._bed
        topics = [(get_topic(bed, "request"), 1), (BIRTH_TOPIC, 0)]
        topics += [(get_topic(bed, "heartbeat"), 0), (get_topic(bed, "availability"), 0)]
        topics += [(self._history_topic, 0), (self._record_topic, 1)]
        topics += [(get_control_topic(bed, "+"), 0)]
        await client.subscribe(topics)
        had_outage, self._outage_values = self._outage_values is not None, None
        self._set_fault("broker", None)
        await asyncio.sleep(BACKLOG_DELAY_SECONDS * had_outage)
        self._is_connected, self._next_heartbeat_at, self._missed_echo_count = True, 0.0, 0
        self._queue = deque((self._mark_superseded(*item) for item in self._queue), MAX_QUEUED)
        # A broker that restarted may have lost messages that it had acknowledged.
        for message in self._hub.statuses.get(bed), *self._hub.get_open_alerts(bed):
            if message and (message.type, encode(message)) not in self._queue:
                self.enqueue(message.type, encode(message))
        await self._announce(client)
        async with asyncio.TaskGroup() as tasks:
            receiver = tasks.create_task(self._receive_messages(client))
            await self._send_messages(client)
            receiver.cancel()
        if self._is_removed:
            await clear_retained_topics(client, bed)
        else:
            await client.publish(get_topic(bed, "availability"), "offline", 1, True)

    def _mark_superseded(self, message_type: str, text: str) -> tuple[str, str]:
        """A station must not notify anyone of an alert whose end is later in the backlog."""
        if message_type == "alert" and (fields := parse_object(text))["state"] == RAISED:
            latest = self._hub.alerts.get(self._bed, {}).get(str(fields["id"]))
            if not (latest and latest.state == RAISED):
                text = to_json({**fields, SUPERSEDED: True})
        return message_type, text

    async def _announce(self, client: aiomqtt.Client) -> None:
        await client.publish(get_topic(self._bed, "availability"), "online", 1, True)
        for topic, config in create_discovery_messages(self._bed).items():
            await client.publish(topic, config, retain=True)

    async def _send_messages(self, client: aiomqtt.Client) -> None:
        alerts_changed = True
        while self._queue or alerts_changed or not self._is_closing:
            if self._loop.time() >= self._next_heartbeat_at:
                await self._send_heartbeat(client)
                if self._last_clash_at:  # The other monitor overwrites our retained messages.
                    alerts_changed = True
                    await self._handle_name_clash(client, self._last_clash_at)
            elif self._queue:
                message_type, text = self._queue[0]
                await self._publish(client, message_type, text)
                self._queue.popleft()  # Only after the broker has acknowledged it.
                alerts_changed |= message_type in ("alert", "event")
            elif alerts_changed:
                alerts_changed = False
                if not self.is_renamed:
                    await self._publish(client, "open_alerts", encode(self._get_open_alerts()))
            elif self._chunks:  # Lowest priority, so an alert waits for at most one chunk.
                await client.publish(*self._chunks.popleft(), 1)
            else:
                self._has_work.clear()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout_at(self._next_heartbeat_at):
                        await self._has_work.wait()

    async def _publish(self, client: aiomqtt.Client, message_type: str, text: str) -> None:
        payload = f'{text[:-1]},"monitor":"{self._instance_id}"}}'  # Avoids encoding it again.
        qos, retain = int(message_type != "estimate"), message_type in RETAINED_TYPES
        await client.publish(get_topic(self._bed, message_type), payload, qos, retain)

    async def _send_heartbeat(self, client: aiomqtt.Client) -> None:
        """If a responsive broker does not echo heartbeats, its access list is refusing them."""
        self._next_heartbeat_at = self._loop.time() + HEARTBEAT_SECONDS
        if self._missed_echo_count:
            await ping_broker(client)
            if self._missed_echo_count >= MAX_MISSED_ECHOES:
                self.is_accepted, self.is_refused = False, True
                self._set_fault("broker_refuses", self._refusal_values)
        self._missed_echo_count += 1
        await client.publish(get_topic(self._bed, "heartbeat"), self._heartbeat)

    def _get_open_alerts(self) -> OpenAlerts:
        alerts = tuple(self._hub.get_open_alerts(self._bed))
        kinds = [alert.kind for alert in alerts]
        return OpenAlerts(
            bed=self._bed,
            distress=kinds.count(DISTRESS),
            technical=kinds.count(TECHNICAL),
            alerts=alerts,
            record=self._context.beds.get_record_key(self._bed),
        )

    async def _receive_messages(self, client: aiomqtt.Client) -> None:
        async for message in client.messages:
            topic, payload = message.topic.value, message.payload
            if message.retain:  # A retained request would run again on every reconnection.
                continue
            if topic == BIRTH_TOPIC:
                if payload == b"online":
                    await self._announce(client)
            elif message.topic.matches(get_control_topic(self._bed, "+")):
                control = topic.rpartition("/")[2]
                self._context.tasks.start(partial(self._execute_command, control, payload))
            elif topic.endswith("/availability"):
                if payload == b"offline":  # The will of another connection with this bed name.
                    await client.publish(topic, "online", 1, True)
            elif topic.endswith("/heartbeat"):
                self._on_heartbeat(payload)
            elif topic == self._history_topic:
                self._history_server.handle_request(payload)
            elif topic == self._record_topic:
                with contextlib.suppress(DecodeError):
                    self._store_station_record(from_object(StationRecord, parse_object(payload)))
            elif payload != TEST_RECEIPT:
                self._context.tasks.start(partial(self._answer_request, payload))
            elif self._receipt_received:
                self._receipt_received.set()

    def _store_station_record(self, record: StationRecord) -> None:
        """A row about an earlier patient must not enter the current patient's record."""
        key = self._context.beds.get_record_key(self._bed)
        if key and record.record in (None, key) and record.monitor in (None, self._instance_id):
            for row in record.delivery, record.loss:
                if row and (isinstance(row, Delivery) or row.state == CLEARED):
                    self._context.beds.record_silently(replace(row, bed=self._bed))

    def _on_heartbeat(self, payload: bytes) -> None:
        if payload != self._heartbeat.encode():
            self._last_clash_at = self._loop.time()
            self._set_fault("name_clash", NO_VALUES)
            return
        self._missed_echo_count, self.is_accepted = 0, True
        self._echo_received.set()
        if self.is_refused:
            self.is_refused = False
            self._set_fault("broker_refuses", None)
            raise aiomqtt.MqttError("reconnecting")  # A new session resends what was refused.

    async def _answer_request(self, payload: bytes) -> None:
        if response := await answer_request(payload, self._execute):
            self.enqueue(response.type, encode(response, bed=self._bed))

    async def _execute_command(self, control: str, payload: bytes) -> None:
        """Home Assistant takes no reply, so a refusal is logged."""
        if not (payload and (status := self._hub.statuses.get(self._bed))):
            return  # An empty payload only deletes a retained message.
        try:
            if self._last_clash_at:  # The command would also reach the other patient's monitor.
                raise TonewatchError("another monitor has the same bed name")
            if request := parse_command(control, payload, status):
                await self._context.execute(request)
        except TonewatchError as error:
            log.warning("A command from %s for %r was refused: %s", ACTOR, self._bed, error)

    async def _execute(self, request: Request) -> Response | None:
        """The broker's access list is the authentication, so `request.by` is trusted."""
        if request.monitor not in (None, self._instance_id):
            return None
        return await self._context.execute(replace(request, bed=self._bed, by=request.by or MQTT))

    async def _handle_name_clash(self, client: aiomqtt.Client, last_clash_at: float) -> None:
        if status := self._hub.statuses.get(self._bed):
            self.enqueue(status.type, encode(status))
        if self._loop.time() - last_clash_at > 5 * HEARTBEAT_SECONDS:
            self._last_clash_at = None
            await self._announce(client)
            self._set_fault("name_clash", None)


async def clear_retained_topics(client: aiomqtt.Client, bed: str) -> None:
    topics = (get_topic(bed, message_type) for message_type in RETAINED_TYPES)
    for topic in *topics, *create_discovery_messages(bed):
        await client.publish(topic, b"", 1, True)
