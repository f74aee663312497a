"""The package's entry point: builds the planners from the settings, and reports route tests."""

import asyncio
from collections.abc import Callable, Mapping

from streamer.config.settings import Contact, Settings
from streamer.domain.clock import Clock
from streamer.notifications.channel import Channel, create_channels
from streamer.notifications.context import Context
from streamer.notifications.duty import DutyRoster, select_tested
from streamer.notifications.endpoints import EndpointPlanner, HeartbeatPlanner, WebhookPlanner
from streamer.notifications.escalation import EscalationPlanner, describe_failure
from streamer.notifications.scheduler import COMPONENT_NAME, DeliveryScheduler, Planner
from streamer.notifications.transports.base import create_timeout_error
from streamer.pipeline.hub import Hub
from streamer.pipeline.supervisor import SupervisedTasks, Supervisor
from streamer.protocol.catalogue import format_reason
from streamer.protocol.details import create_route_result
from streamer.protocol.messages import (
    SUPERSEDED,
    Alert,
    Delivery,
    Event,
    Message,
    Notice,
    Problem,
    Route,
    Values,
)
from streamer.protocol.refusals import Refusal
from streamer.protocol.requests import Acknowledge
from streamer.system.clocks import SystemClocks
from streamer.text import normalize_name

ROUTE_TEST_TIMEOUT_SECONDS = 14.0


class NotificationService:
    def __init__(
        self,
        settings: Settings,
        *,
        hub: Hub,
        clock: Clock,
        supervisor: Supervisor,
        acknowledge: Callable[[Acknowledge], None],
        set_fault: Callable[[str, Values | None], None],
        record_delivery: Callable[[Delivery], None],
        is_station: bool = False,
        system_clocks: SystemClocks | None = None,
    ) -> None:
        """`Context` describes the callbacks."""
        self._supervisor = supervisor
        self._scheduler = DeliveryScheduler(supervisor, self._get_planners)
        self._context = Context(
            hub=hub,
            clock=clock,
            system_clocks=system_clocks or SystemClocks(),
            tasks=SupervisedTasks(supervisor, COMPONENT_NAME),
            is_station=is_station,
            acknowledge=acknowledge,
            set_fault=set_fault,
            record_delivery=record_delivery,
            report_test=self._report_test,
            wake_scheduler=self._scheduler.request_plan,
        )
        self._channels: dict[Route, Channel] = {}
        self._escalation = EscalationPlanner(self._context, settings.data_dir)
        self._endpoints: dict[str, EndpointPlanner] = {}
        self._test_timers: dict[tuple[str, Route], asyncio.TimerHandle] = {}  # By bed and route.
        self._is_running = False  # Before `run`, a test alert is one that a restart restored.
        hub.listeners.append(self._handle_message)
        self.configure(settings, create_channels(settings))

    def configure(self, settings: Settings, channels: Mapping[Route, Channel]) -> None:
        """Apply `settings` and its `channels`. A route whose URL is unchanged keeps its state."""
        previous, self._channels = self._channels, dict(channels)
        for route, channel in channels.items():
            if route in previous and previous[route].url == channel.url:
                self._channels[route] = previous.pop(route)
        self._scheduler.cancel_jobs(previous.values())
        self._escalation.configure(settings, self._channels)
        self._configure_endpoint(WebhookPlanner, settings.webhook_repeat_seconds)
        self._configure_endpoint(HeartbeatPlanner, settings.heartbeat_seconds)
        self._scheduler.request_plan()

    @property
    def roster(self) -> DutyRoster:
        return self._escalation.roster

    async def set_duty(self, contact: Contact, on_duty: bool | None) -> None:
        """Store an override of the hours of `contact`. Raise `Refusal` if the disk fails."""
        await self._escalation.set_duty(contact, on_duty)
        self._scheduler.request_plan()

    def get_routes(self, bed: str) -> tuple[Route, ...]:
        """Return the routes that a test alert of `bed` takes now."""
        contacts = select_tested(self.roster.contacts, self._escalation.get_on_duty(), bed)
        names = {None, *(contact.name for contact in contacts)}
        return tuple(route for route in self._channels if route.contact in names)

    def get_verification(self, name: str) -> bool | None:
        """Return whether the contact `name` has pressed a button, or None if it has no button."""
        return self._escalation.get_verification(name)

    def request_plan(self) -> None:
        """Plan again now, as after a simulated clock has advanced."""
        self._scheduler.request_plan()

    async def run(self) -> None:
        self._is_running = True
        await asyncio.gather(
            self._supervisor.run_with_restart(COMPONENT_NAME, self._scheduler.run),
            self._supervisor.run_with_restart(
                "record of deliveries", self._escalation.run_log_writer
            ),
        )

    async def close(self) -> None:
        await asyncio.wait([asyncio.create_task(self._escalation.save_log())], timeout=1)

    async def test_contact(self, name: str) -> None:
        """Send a test notification to the contact `name`. Raise `Refusal` if that fails."""
        if Route("contact", contact := normalize_name(name)) not in self._channels:
            raise Refusal("no_contact", f"there is no contact named {name!r}", name=name)
        if failure := await self._escalation.send_test(contact):
            reason = format_reason(failure.code, failure.values)
            code = str(failure.values["detail_code"])
            raise Refusal("contact_failed", reason, name=contact, error=reason, detail_code=code)

    def _get_planners(self) -> list[Planner]:
        return [self._escalation, *self._endpoints.values()]

    def _configure_endpoint(self, kind: type[EndpointPlanner], interval_seconds: float) -> None:
        channel = self._channels.get(Route(kind.name))
        if (planner := self._endpoints.get(kind.name)) and planner.channel is channel:
            planner.interval_seconds = interval_seconds
            return
        if self._endpoints.pop(kind.name, None):
            self._context.set_fault(kind.name, None)
        if channel:
            self._endpoints[kind.name] = kind(self._context, channel, interval_seconds)

    def _handle_message(self, message: Message, text: str) -> None:
        if not isinstance(message, Alert | Event | Notice) or SUPERSEDED in message.extra:
            return
        for planner in self._get_planners():
            planner.handle_message(message)
        self._scheduler.request_plan()
        if isinstance(message, Alert) and message.is_waiting_test and self._is_running:
            for route in self.get_routes(message.bed):
                if (key := (message.bed, route)) not in self._test_timers:
                    self._test_timers[key] = asyncio.get_running_loop().call_later(
                        ROUTE_TEST_TIMEOUT_SECONDS, self._handle_test_timeout, *key
                    )

    def _handle_test_timeout(self, bed: str, route: Route) -> None:
        endpoint = self._endpoints.get(route.route)
        error = endpoint.error if endpoint else self._escalation.get_error(route.contact or "")
        failure = describe_failure(route.route, route.contact, error or create_timeout_error())
        self._report_test(route, failure, bed)

    def _report_test(self, route: Route, failure: Problem | None, bed: str | None) -> None:
        """Publish the result of the pending test of `route` for `bed`; with None, for all beds."""
        hub = self._context.hub
        for tested_bed, tested_route in list(self._test_timers):
            if tested_route == route and bed in (None, tested_bed):
                self._test_timers.pop((tested_bed, route)).cancel()
                result = create_route_result(tested_bed, route, failure, self._context.is_station)
                if tested_bed in hub.statuses or tested_bed in hub.alerts:
                    hub.publish([result])
