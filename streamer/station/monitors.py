"""Tracks every monitor on the broker. Payloads are untrusted, as any client can publish them."""

import asyncio
import contextlib
from dataclasses import replace
from functools import partial

from streamer.domain.clock import Clock
from streamer.domain.flapping import FlappingCheck
from streamer.domain.state import Output
from streamer.mqtt.broker import Broker, aiomqtt, parse_topic, ping_broker
from streamer.pipeline.backend import Runtime
from streamer.pipeline.supervisor import SupervisedTasks
from streamer.protocol.codec import DecodeError, decode
from streamer.protocol.messages import (
    NO_VALUES,
    Alert,
    Error,
    Event,
    Heartbeat,
    Message,
    Reply,
    Unknown,
    Values,
)
from streamer.protocol.refusals import Refusal
from streamer.protocol.requests import Acknowledge, EndRecordRequest, RemoveBed, Request, Response
from streamer.protocol.times import format_timestamp
from streamer.station.forwarder import RESPONSE_TIMEOUT_SECONDS, RequestForwarder
from streamer.station.instances import InstanceGroup
from streamer.station.remote_monitor import RemoteMonitor
from streamer.station.roster import PendingAcknowledgement, Roster, StoredMonitor
from streamer.storage.recorder import Recorder
from streamer.text import escape_line

MONITOR_TIMEOUT_SECONDS = 10
MAX_BEDS = 2000
_PING_SECONDS = 1.0  # Short, so that a dead connection is detected before any monitor times out.
_WILL_CONFIRMATION_SECONDS = 0.25


class MonitorRegistry:
    def __init__(self, runtime: Runtime, clock: Clock, recorder: Recorder) -> None:
        self._hub, self._faults = runtime.hub, runtime.faults
        self._clock, self._recorder = clock, recorder
        self._tasks = SupervisedTasks(runtime.supervisor, "MQTT link")
        self._forwarder = RequestForwarder(self._tasks)
        self._groups: dict[str, InstanceGroup] = {}  # By the bed name on the broker.
        self.by_name: dict[str, RemoteMonitor] = {}  # By display name.
        self._is_disconnected, self._flapping = False, FlappingCheck()
        self._connected_at = self._acknowledgements_sent_at = clock.elapsed()

    def get_roster(self) -> Roster:
        beds, lost, stored = {}, [], []
        for bed, group in self._groups.items():
            first = group.monitors[0]
            beds[bed] = {item.id: item.reminders for item in first.alerts.pending.values()}
            lost += [first.loss_alert] if first.loss_alert else []
            for monitor in group.monitors:
                if alerts := tuple(monitor.alerts.reported.values()):
                    instance_id = None if monitor is first else monitor.instance_id
                    pending = tuple(monitor.alerts.pending.values())
                    stored.append(StoredMonitor(bed, instance_id, alerts, pending))
        return Roster(beds, tuple(lost), tuple(stored))

    def restore(self, roster: Roster) -> None:
        now = self._clock.now()
        for bed, counts in roster.beds.items():
            pending = (
                PendingAcknowledgement(id=alert_id, reminders=count, time=now)
                for alert_id, count in counts.items()
            )
            self._get_group(bed).monitors[0].alerts.restore((), pending)
        for alert in roster.lost:
            if monitor := self.by_name.get(alert.bed):
                monitor.restore_loss_alert(alert)
        for stored in roster.monitors:
            group = self._get_group(stored.bed)
            monitor = group.add(stored.instance_id) if stored.instance_id else group.monitors[0]
            alerts = (replace(r, alert=replace(r.alert, bed=monitor.name)) for r in stored.alerts)
            monitor.alerts.restore(alerts, stored.pending)
        for monitor in self.by_name.values():
            monitor.publish_status()

    def get_target_id(self, monitor: RemoteMonitor) -> str | None:
        """Return the instance id that addresses `monitor`, if its bed name is ambiguous."""
        return monitor.instance_id if len(self._groups[monitor.bed].monitors) > 1 else None

    async def run(self, broker: Broker) -> None:
        await broker.run_with_reconnect(self._run_session, self._on_disconnect, 0.3)

    def tick(self) -> None:
        for monitor in self.by_name.values():
            monitor.promote_waiting()
        self._flapping.update(self._is_disconnected, self._clock.elapsed())
        self._faults.set_fault(
            "station_flapping", NO_VALUES if self._flapping.is_flapping else None
        )
        if self._is_disconnected:
            return
        for group in self._groups.values():
            group.resolve_candidates()
        now, is_connected = self._clock.elapsed(), self._forwarder.client is not None
        for monitor in self.by_name.values():
            if now - max(monitor.last_seen_at, self._connected_at) > MONITOR_TIMEOUT_SECONDS:
                monitor.mark_lost("monitor_silent")
            monitor.tick()
            while monitor.pending_records and not monitor.is_lost and is_connected:
                record = monitor.pending_records.popleft()
                record = replace(record, monitor=self.get_target_id(monitor))
                self._forwarder.send_record(monitor.bed, record)
        if is_connected and now - self._acknowledgements_sent_at > RESPONSE_TIMEOUT_SECONDS:
            self._send_pending_acknowledgements(now)

    async def execute(self, request: Request) -> Response:
        """Forward `request` to its monitor. A lost one can only be acknowledged or removed."""
        monitor = self.by_name[name := self._hub.resolve_request(request)]
        if isinstance(request, EndRecordRequest):
            request.check_seen(self._hub.get_open_alerts(name))
        if isinstance(request, Acknowledge) and monitor.acknowledge(request):
            return request.create_reply(name)
        if not monitor.is_lost:
            return await self._forward(monitor, request)
        if not isinstance(request, RemoveBed) or request.erase:
            raise Refusal("monitor_lost", name=name)
        if len(monitors := self._groups[monitor.bed].monitors) == 1:
            await self._forwarder.clear_retained_topics(monitor.bed)
        else:
            monitors.remove(monitor)
            self._remove_monitor(monitor)
        return request.create_reply(name)

    def handle_message(self, bed: str, message_type: str, payload: bytes, retained: bool) -> None:
        is_new = bed not in self._groups
        is_rejected = is_new and (len(self.by_name) >= MAX_BEDS or bed in self.by_name)
        if message_type == "request" or is_rejected or not bed.strip():
            return
        if message_type == "availability":
            self._handle_availability(bed, payload, retained)
            return
        try:
            defaults = {"time": format_timestamp(self._clock.now())}
            message = decode(payload, defaults, {"type": message_type, "bed": bed})
        except DecodeError:
            return
        instance_id, message = _extract_instance_id(message)
        if isinstance(message, Error) and message.ref is None:  # The requester is unknown.
            self._hub.publish([message])
        elif isinstance(message, Reply | Error):
            self._forwarder.handle_response(message)
        elif not (is_new and isinstance(message, Unknown)):
            self._get_group(bed).handle_message(instance_id, message, retained)
            if isinstance(message, Alert) and message.is_waiting_test:
                self._forwarder.send_test_receipt(bed)

    def _handle_availability(self, bed: str, payload: bytes, retained: bool) -> None:
        if not payload and bed in self._groups:
            for monitor in self._groups.pop(bed).monitors:
                self._remove_monitor(monitor)
        if payload not in (b"online", b"offline"):
            return
        monitor, *others = self._get_group(bed).monitors
        if others:  # The payload has no instance id.
            return
        if payload == b"offline":
            # After an outage, the broker retains the wills of monitors that are reconnecting.
            if not retained:
                monitor.offline_at = self._clock.elapsed()
            elif not monitor.is_unreachable:
                monitor.mark_lost("monitor_offline")
        elif retained or monitor.instance_id is None:  # Otherwise only its own messages count.
            monitor.handle_message(None, retained)

    def _confirm_wills(self, received_before: float) -> None:
        """A broker that shuts down publishes every will, so one counts only if it answers later."""
        for monitor in self.by_name.values():
            if monitor.offline_at is not None and monitor.offline_at < received_before:
                monitor.mark_lost("monitor_offline")

    def _on_disconnect(self, values: Values) -> None:
        self._forwarder.client, self._is_disconnected = None, True
        self._faults.set_fault("station_cut_off", values)
        for monitor in self.by_name.values():
            monitor.mark_unreachable()

    async def _run_session(self, client: aiomqtt.Client) -> None:
        async def ping_periodically() -> None:
            while True:
                await asyncio.sleep(_PING_SECONDS)
                sent_at = self._clock.elapsed()
                await ping_broker(client)
                self._confirm_wills(sent_at - _WILL_CONFIRMATION_SECONDS)

        await client.subscribe("tonewatch/+/+", 1)
        self._forwarder.client, self._is_disconnected = client, False
        self._connected_at = self._clock.elapsed()
        self._faults.set_fault("station_cut_off", None)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(ping_periodically())
            async for item in client.messages:
                self.handle_message(*parse_topic(item.topic.value), item.payload, item.retain)

    async def _forward(self, monitor: RemoteMonitor, request: Request) -> Response:
        request = replace(request, monitor=self.get_target_id(monitor))
        response = await self._forwarder.forward(monitor.bed, request)
        return replace(response, bed=monitor.name) if response.bed else response

    def _send_pending_acknowledgements(self, now: float) -> None:
        """Retry until the alert shows it. A reconnected monitor first gets to send its backlog."""

        async def send(monitor: RemoteMonitor, request: Acknowledge) -> None:
            with contextlib.suppress(Refusal):
                if self.by_name.get(monitor.name) is monitor:
                    await self._forward(monitor, request)

        for monitor in self.by_name.values():
            if monitor.is_synchronized:
                for request in map(monitor.alerts.create_request, monitor.alerts.pending):
                    self._acknowledgements_sent_at = now
                    self._tasks.start(partial(send, monitor, request))

    def _get_group(self, bed: str) -> InstanceGroup:
        if bed not in self._groups:
            add_monitor = partial(self._add_monitor, bed)
            self._groups[bed] = InstanceGroup(add_monitor(), self._clock, add_monitor)
        return self._groups[bed]

    def _add_monitor(self, bed: str, instance_id: str | None = None) -> RemoteMonitor:
        name = bed if instance_id is None else f"{bed} ({escape_line(instance_id[:4])})"
        while name in self.by_name:
            name += "'"
        self.by_name[name] = RemoteMonitor(bed, name, self._hub, self._clock, self._publish)
        return self.by_name[name]

    def _remove_monitor(self, monitor: RemoteMonitor) -> None:
        del self.by_name[monitor.name]
        self._publish(Event(bed=monitor.name, event="removed", time=self._clock.now(), erase=True))

    def _publish(self, output: Output) -> None:
        self._recorder.record_item(output)
        if isinstance(output, Message):
            self._hub.publish([output])


def _extract_instance_id(message: Message) -> tuple[str | None, Message]:
    """Return the `monitor` field of `message`, and the message without it."""
    if isinstance(message, Heartbeat):
        return message.monitor, message
    extra = dict(message.extra)
    if isinstance(instance_id := extra.pop("monitor", None), str):
        return instance_id, replace(message, extra=extra)
    return None, message
