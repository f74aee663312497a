"""The planners for the webhook and the heartbeat. Names ending in `_at` are steady times."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

from streamer.notifications.channel import Channel
from streamer.notifications.context import Context
from streamer.notifications.policy import compute_backoff
from streamer.notifications.scheduler import Job, Plan
from streamer.notifications.transports.base import DeliveryError, Notification
from streamer.protocol.codec import encode
from streamer.protocol.details import describe_error
from streamer.protocol.messages import DISTRESS, RAISED, Alert, Message, Problem, Route

FIRST_HEARTBEAT_SECONDS = 3
RETRY_SECONDS = 5
FIXED_INTERVAL_REPEATS = 10  # After these the interval doubles, up to `MAX_REPEAT_SECONDS`.
MAX_REPEAT_SECONDS = 900
MAX_QUEUE_LENGTH = 1000


class EndpointPlanner(ABC):
    name: str  # Of its route, its transport and its fault.

    def __init__(self, context: Context, channel: Channel, interval_seconds: float) -> None:
        self._context, self.channel, self.interval_seconds = context, channel, interval_seconds
        self._get_now = context.system_clocks.get_uptime
        self.error: DeliveryError | None = None
        self._allowed_at = -math.inf  # Set by Retry-After.

    def create_plan(self) -> Plan:
        delay = max(self._get_due_at(), self._allowed_at) - self._get_now()
        return Plan([], delay) if delay > 0 else Plan([Job(self.channel, self._send_next)])

    @abstractmethod
    def handle_message(self, message: Message) -> None: ...

    @abstractmethod
    def _get_due_at(self) -> float: ...

    @abstractmethod
    async def _send_next(self) -> None: ...

    async def _send(self, body: str, is_test: bool) -> None:
        error = self.error = await self.channel.send_notification(Notification(body=body))
        self._allowed_at = self._get_now() + (error.retry_after if error else 0)
        values = describe_error(error) if error else None
        self._context.set_fault(self.name, values)
        if is_test:
            failure = Problem(self.name, values) if values else None
            self._context.report_test(Route(self.name), failure, None)


class HeartbeatPlanner(EndpointPlanner):
    """Sends a GET every `interval_seconds` while the hub is healthy, and one for a test alert."""

    name = "heartbeat"
    _due_at: float | None = None
    _is_test_pending = False

    def handle_message(self, message: Message) -> None:
        self._is_test_pending |= isinstance(message, Alert) and message.is_waiting_test

    def _get_due_at(self) -> float:
        if self._due_at is None:
            self._due_at = self._get_now() + min(self.interval_seconds, FIRST_HEARTBEAT_SECONDS)
        return -math.inf if self._is_test_pending else self._due_at

    async def _send_next(self) -> None:
        is_test, self._is_test_pending = self._is_test_pending, False
        self._due_at = self._get_now() + self.interval_seconds
        if is_test or self._context.hub.is_healthy:
            await self._send("", is_test)


class _Repeat(NamedTuple):
    due_at: float
    sent_count: int


class WebhookPlanner(EndpointPlanner):
    """Posts every change of an alert, and repeats a raised alert until it is acknowledged."""

    name = "webhook"

    def __init__(self, context: Context, channel: Channel, interval_seconds: float) -> None:
        super().__init__(context, channel, interval_seconds)
        self._queue: list[Alert] = []
        self._repeats: dict[tuple[str, str], _Repeat] = {}  # By `_get_key`.
        self._has_new_alert = False  # Since the last attempt began. It ends the retry delay.
        for alert in context.hub.get_open_alerts():
            self.handle_message(alert)

    def handle_message(self, message: Message) -> None:
        # The webhook's own fault could only be delivered after it had cleared.
        if not isinstance(message, Alert) or message.cause == self.name:
            return
        self._queue.append(message)
        self._has_new_alert = True
        if self.error or len(self._queue) > MAX_QUEUE_LENGTH:
            self._coalesce_queue()
        if message.state == RAISED:
            first_repeat = _Repeat(self._get_now() + self.interval_seconds, 0)
            self._repeats.setdefault(_get_key(message), first_repeat)
        else:
            self._repeats.pop(_get_key(message), None)

    def _get_due_at(self) -> float:
        if not self._queue:
            return min((repeat.due_at for repeat in self._repeats.values()), default=math.inf)
        return self._allowed_at + (RETRY_SECONDS if self.error and not self._has_new_alert else 0)

    async def _send_next(self) -> None:
        self._enqueue_due_repeats()
        if not self._queue:
            return
        alert = min(self._queue, key=lambda queued: (queued.kind != DISTRESS, not queued.test))
        self._queue.remove(alert)
        self._has_new_alert = False
        await self._send(encode(alert), alert.is_waiting_test)
        if self.error:
            if _get_key(alert) not in map(_get_key, self._queue):
                self._queue.append(alert)
            self._coalesce_queue()

    def _coalesce_queue(self) -> None:
        """Keep each alert's latest state, so that an outage does not replay an acknowledged one."""
        latest = {_get_key(alert): alert for alert in self._queue}
        self._queue = list(latest.values())[-MAX_QUEUE_LENGTH:]

    def _enqueue_due_repeats(self) -> None:
        now, queued_keys = self._get_now(), set(map(_get_key, self._queue))
        for (bed, alert_id), repeat in list(self._repeats.items()):
            if not (alert := self._context.hub.alerts.get(bed, {}).get(alert_id)):
                del self._repeats[bed, alert_id]
            elif now >= repeat.due_at:
                exponent = max(repeat.sent_count + 2 - FIXED_INTERVAL_REPEATS, 0)
                maximum = max(MAX_REPEAT_SECONDS, self.interval_seconds)
                delay = compute_backoff(self.interval_seconds, exponent, maximum)
                self._repeats[bed, alert_id] = _Repeat(now + delay, repeat.sent_count + 1)
                if (bed, alert_id) not in queued_keys:
                    self._queue.append(alert)


def _get_key(alert: Alert) -> tuple[str, str]:
    return alert.bed, alert.id
