"""Subscribes to the replies of the contacts' buttons, and turns them into acknowledgements."""

import asyncio
import contextlib
import math
from collections.abc import Collection, Mapping
from functools import partial

from streamer.domain.clock import Clock
from streamer.notifications.budget import Priority
from streamer.notifications.contact_client import ContactClient
from streamer.notifications.context import Context
from streamer.notifications.delivery_log import NO_BED, DeliveryLog
from streamer.notifications.policy import MAX_URGENT_RETRY_SECONDS, compute_backoff
from streamer.notifications.transports.base import ReplyHandler
from streamer.protocol.messages import SettingsChanged
from streamer.protocol.requests import Acknowledge

ACKNOWLEDGE_RETRY_SECONDS = 5.0
TEST_REPLY_SECONDS = 3600.0  # How long the button of a contact's test is listened for.
CONNECT_WAIT_SECONDS = 1.5  # The longest that a notification waits for stored replies.
REPLAY_SECONDS = 0.25  # The stored replies follow the open event, with no end marker.
MAX_REFUSED_RETRY_SECONDS = 300.0


class Subscription:
    """One contact's connection to its replies, with its reconnection backoff."""

    def __init__(
        self, client: ContactClient, on_reply: ReplyHandler, context: Context, clock: Clock
    ) -> None:
        self.client, self._on_reply, self._context, self._clock = client, on_reply, context, clock
        self.is_settled = asyncio.Event()  # Clear from connecting until the replay is over.
        self.is_settled.set()
        self._task: asyncio.Task[None] | None = None
        self._retry_at, self._failure_count, self._is_refused = -math.inf, 0, False

    def connect_if_due(self, is_urgent: bool = False) -> None:
        """`is_urgent` skips the backoff after an outage, but not that after a refusal."""
        is_due = self._clock.elapsed() >= self._retry_at or (is_urgent and not self._is_refused)
        if is_due and not self._task and self.client.allows_request(Priority.INTERACTIVE):
            self.is_settled.clear()
            self._task = self._context.tasks.start_with_restart(self._run_connection)

    def cancel(self) -> None:
        self.is_settled.set()
        if self._task:
            self._task.cancel()

    async def _run_connection(self) -> None:
        if self.client.allows_request(
            Priority.INTERACTIVE
        ):  # Another task may have used the budget.
            await self._read_replies()
        self._task = None
        self.is_settled.set()

    async def _read_replies(self) -> None:
        error = await self.client.subscribe_to_replies(self._handle_open, self._on_reply)
        self._is_refused = bool(error and error.status)
        maximum = MAX_REFUSED_RETRY_SECONDS if self._is_refused else MAX_URGENT_RETRY_SECONDS
        self._retry_at = self._clock.elapsed() + compute_backoff(1, self._failure_count, maximum)
        self._failure_count += 1

    def _handle_open(self) -> None:
        self._failure_count = 0
        asyncio.get_running_loop().call_later(REPLAY_SECONDS, self.is_settled.set)


class ReplyListener:
    def __init__(self, context: Context, log: DeliveryLog, clock: Clock) -> None:
        self._context, self._log, self._clock = context, log, clock
        self._subscriptions: dict[str, Subscription] = {}  # This and the next are by contact name.
        self._test_deadlines: dict[str, float] = {}
        self._retry_times: dict[str, float] = {}  # By occurrence key.

    @property
    def is_active(self) -> bool:
        return bool(self._subscriptions)

    def expect_test_reply(self, name: str) -> None:
        self._test_deadlines[name] = self._clock.elapsed() + TEST_REPLY_SECONDS

    def update_subscriptions(self, clients: Mapping[str, ContactClient]) -> None:
        """Subscribe only while a reply is expected: servers limit subscriptions per IP address."""
        now = self._clock.elapsed()
        names = {item.contact for item in self._log.deliveries.values() if item.may_be_delivered}
        for name, client in clients.items():
            is_tested = now < self._test_deadlines.get(name, now)
            if is_tested and not self._log.is_verified(client.contact):
                names.add(name)
        for name, subscription in list(self._subscriptions.items()):
            if name not in names or subscription.client is not clients[name]:
                self._subscriptions.pop(name).cancel()
        for name in names - self._subscriptions.keys():
            if (client := clients[name]).channel.transport.supports_replies:
                on_reply = partial(self._handle_reply, client)
                self._subscriptions[name] = Subscription(
                    client, on_reply, self._context, self._clock
                )
        for subscription in self._subscriptions.values():
            subscription.connect_if_due()

    async def wait_for_stored_replies(self, names: Collection[str]) -> None:
        """Let the replies that were posted while this machine was down or offline arrive."""
        subscriptions = [item for name, item in self._subscriptions.items() if name in names]
        for subscription in subscriptions:
            subscription.connect_if_due(is_urgent=True)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CONNECT_WAIT_SECONDS):
                for subscription in subscriptions:
                    await subscription.is_settled.wait()

    def send_acknowledgements(self) -> None:
        """Repeat each until its alert changes state, because a station's request can be lost."""
        now = self._clock.elapsed()
        self._retry_times = {key: at for key, at in self._retry_times.items() if now < at}
        for occurrence in self._log.get_pressed_occurrences():
            if occurrence.bed != NO_BED and occurrence.key not in self._retry_times:
                self._retry_times[occurrence.key] = now + ACKNOWLEDGE_RETRY_SECONDS
                request = Acknowledge(
                    bed=occurrence.bed,
                    id=occurrence.id,
                    by=occurrence.pressed_by,
                    sounding=occurrence.sounding,
                    age_seconds=round(max(now - (occurrence.pressed_at or now), 0), 3),
                )
                self._context.acknowledge(request)

    def _handle_reply(self, client: ContactClient, reply: str, age_seconds: float) -> None:
        was_verified = self._log.is_verified(client.contact)
        self._log.apply_reply(client.contact, reply, age_seconds)
        if self._log.is_verified(client.contact) != was_verified:
            self._context.hub.publish([SettingsChanged()])
        self._context.wake_scheduler()
