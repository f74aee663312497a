"""The planner for contacts: feeds the delivery log to the policy, and executes its steps."""

import asyncio
import logging
import math
import socket
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from streamer.config.settings import Contact, Settings
from streamer.domain.clock import Clock
from streamer.notifications import policy
from streamer.notifications.budget import Priority, RequestBudget
from streamer.notifications.channel import Channel
from streamer.notifications.contact_client import ContactClient
from streamer.notifications.context import Context
from streamer.notifications.delivery_log import NO_BED, DeliveryLog
from streamer.notifications.delivery_log_file import DeliveryLogFile
from streamer.notifications.duty import DutyRoster, create_override
from streamer.notifications.formatter import NotificationFormatter
from streamer.notifications.replies import ReplyListener
from streamer.notifications.scheduler import Job, Plan
from streamer.notifications.transports.base import DeliveryError
from streamer.protocol.catalogue import ENGLISH, format_reason
from streamer.protocol.details import describe_error
from streamer.protocol.messages import (
    DISTRESS,
    NO_VALUES,
    TECHNICAL,
    Alert,
    Delivery,
    Event,
    Message,
    Notice,
    Problem,
    Route,
)
from streamer.protocol.refusals import Refusal
from streamer.text import escape_line

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.1  # While an alert or a delivery is open.
IDLE_TICK_SECONDS = 1.0  # While only a contact's failure, quota or test is pending.
QUOTA_REFRESH_SECONDS = 600.0
BUDGET_ERROR = DeliveryError(
    "rate_limited", "its server must not be asked so often; try again in a minute"
)
QUOTA_ERROR = DeliveryError(
    "quota_low", "its daily quota is nearly used up, so only new distress is sent"
)
INTERNAL_ERROR = DeliveryError("internal_error", "an error in Tonewatch; the log says more")
SYNC_SECONDS = 5.0  # For the hub's alerts to become current after a restart or a recovery.
MAX_TOKENS_PER_BUTTON = 100  # ntfy's limit is 4,096 bytes. A repeat carries the remainder.


class EscalationPlanner:
    def __init__(self, context: Context, data_directory: Path) -> None:
        self._context, self._file = context, DeliveryLogFile(data_directory)
        snapshot = self._file.load_snapshot()
        self._clock = Clock(snapshot.clock, context.system_clocks)
        self._log = DeliveryLog(snapshot, self._clock)
        self._replies = ReplyListener(context, self._log, self._clock)
        self._clients: dict[str, ContactClient] = {}  # This and `_formatters` are by contact name.
        self._formatters: dict[str, NotificationFormatter] = {}
        self._restored_keys = self._log.get_unconfirmed_keys()
        self._synced_at = self._clock.elapsed() + SYNC_SECONDS
        self._technical_due_at = self._synced_at if self._restored_keys else 0.0
        self._ended_record_counts: Counter[str] = Counter()  # By bed.
        self._save_requested, self._is_configured = asyncio.Event(), False

    @property
    def roster(self) -> DutyRoster:
        contacts = [client.contact for client in self._clients.values()]
        return DutyRoster(contacts, self._log.duty_overrides)

    def get_on_duty(self) -> list[Contact]:
        """While the clock is not set, the time of day is unknown, so everybody is on duty."""
        roster, clock = self.roster, self._clock
        return (
            roster.get_on_duty(clock.get_wall_time())
            if clock.is_wall_time_set
            else [*roster.contacts]
        )

    async def set_duty(self, contact: Contact, on_duty: bool | None) -> None:
        """Override the hours of `contact`, or follow them again if `on_duty` is None."""
        previous = dict(overrides := self._log.duty_overrides)
        overrides.pop(contact.name, None)
        if on_duty is not None:
            overrides[contact.name] = create_override(contact, on_duty, self._clock.get_wall_time())
        if not await self.save_log() and (error := self._file.error):
            self._log.duty_overrides = previous
            raise Refusal("unwritable", path=str(self._file.path), **describe_error(error))

    def configure(self, settings: Settings, channels: Mapping[Route, Channel]) -> None:
        """Replace the contacts. One whose channel has changed is notified again from the start."""
        previous, self._clients = self._clients, {}
        budgets = {c.channel.transport.server: c.budget for c in previous.values()}
        language, hostname = settings.language or ENGLISH, socket.gethostname()
        self._formatters = {}
        self._carry_over_contacts(
            [client.contact for client in previous.values()], settings.contacts
        )
        for contact in settings.contacts:
            name, channel = contact.name, channels[Route("contact", contact.name)]
            if not (client := previous.get(name)) or client.channel is not channel:
                transport = channel.transport
                budget = RequestBudget(transport.limits, transport.quota)
                if transport.server:
                    budget = budgets.setdefault(transport.server, budget)
                client = ContactClient(contact, channel, budget, self._clock)
            client.contact, self._clients[name] = contact, client
            self._formatters[name] = NotificationFormatter(contact.language or language, hostname)
        self._log.retain_contacts(
            {name for name, item in self._clients.items() if previous.get(name, item) is item}
        )
        self._log.verified_tokens &= set(map(self._log.create_test_token, settings.contacts))
        self._update_fault()
        # At startup, a missing contact may mean a truncated settings file.
        missing = [name for name in self._log.contact_names if name not in self._clients]
        self._set_missing_contacts([] if self._is_configured else missing)
        self._is_configured = True

    def handle_message(self, message: Message) -> None:
        match message:
            case Alert():
                self._log.apply_alert(message)
            case Notice():
                self._log.apply_notices(self._context.hub.problems)
            case Event(event="episode_grew" | "episode_ended", id=str(alert_id)):
                if alert := self._context.hub.alerts.get(message.bed, {}).get(alert_id):
                    self._log.update_alert_text(alert)
            case Event(event="new_patient"):
                self._ended_record_counts[message.bed] += 1
            case Event(event="removed", bed=bed):
                self._ended_record_counts[bed] += 1
                self._log.end_occurrences(lambda occurrence: occurrence.bed == bed)

    def create_plan(self) -> Plan:
        now, log, clients = self._clock.elapsed(), self._log, self._clients
        if any(problem.code == "station_cut_off" for problem in self._context.hub.problems):
            self._synced_at = now + SYNC_SECONDS
        if now >= self._synced_at:
            log.end_occurrences(lambda occurrence: occurrence.key not in log.alerts)
        log.promote_notices()
        self._replies.send_acknowledgements()
        self._replies.update_subscriptions(clients)
        self._update_quotas()
        self._save_requested.set()
        state = policy.PolicyInput(
            contacts=[client.contact for client in clients.values()],
            groups=log.get_groups() if clients else (),
            deliveries=log.deliveries,
            failures=log.failures,
            budgets={name: client.budget for name, client in clients.items()},
            stalled_contacts={name for name, client in clients.items() if client.is_stalled},
            unconfirmed_keys=log.get_unconfirmed_keys(),
            technical_due_at=self._technical_due_at,
            off_duty=clients.keys() - {contact.name for contact in self.get_on_duty()},
        )
        jobs = [
            Job(clients[s.contact.name].channel, partial(self._run_step, s), s.kind == TECHNICAL)
            for s in policy.get_due_steps(state, now)
        ]
        if state.unconfirmed_keys or (clients and (log.alerts or log.deliveries)):
            return Plan(jobs, TICK_SECONDS)
        is_pending = self._replies.is_active or any(map(self.get_error, clients))
        return Plan(jobs, IDLE_TICK_SECONDS if is_pending else math.inf)

    async def run_log_writer(self) -> None:
        while await self._save_requested.wait():
            self._save_requested.clear()
            if not await self.save_log():
                self._save_requested.set()

    async def save_log(self) -> bool:
        if not self._clients and not self._file.exists:
            return True
        return await self._file.save_snapshot(
            self._log.create_snapshot(), self._clock.take_snapshot()
        )

    async def send_test(self, name: str) -> Problem | None:
        """Send a test notification that belongs to no alert. Return the failure, if any."""
        client = self._clients[name]
        if not client.allows_request(Priority.INTERACTIVE):
            return describe_failure("contact", name, BUDGET_ERROR)
        reply = self._log.create_test_token(client.contact)
        error = await client.send_notification(self._formatters[name].format_test(reply))
        if self._clients.get(name) is client:  # Unlike a job, this outlives a reconfiguration.
            self._replies.expect_test_reply(name)
            self._record_result(name, error)
        return await _get_test_failure(client, error)

    def get_error(self, name: str) -> DeliveryError | None:
        if failure := self._log.failures.get(name):
            return DeliveryError(failure.detail_code, failure.error)
        client = self._clients.get(name)
        has_quota = not client or client.budget.has_quota_for(Priority.REPEATED_DISTRESS)
        return None if has_quota else QUOTA_ERROR

    def get_verification(self, name: str) -> bool | None:
        client = self._clients[name]
        has_button = client.channel.transport.supports_replies
        return self._log.is_verified(client.contact) if has_button else None

    def _carry_over_contacts(
        self, previous: Sequence[Contact], contacts: Sequence[Contact]
    ) -> None:
        """A new name with the URL of a name that is gone is the same contact."""
        names = {contact.name for contact in contacts}
        by_name = {item.name: item for item in previous}
        renamed = {item.url: item for item in previous if item.name not in names}
        for contact in contacts:
            if original := by_name.get(contact.name) or renamed.get(contact.url):
                self._log.carry_over_contact(original, contact)
        for name in self._log.duty_overrides.keys() - names:
            del self._log.duty_overrides[name]

    def _set_missing_contacts(self, names: Sequence[str]) -> None:
        """`names` are stored, so that the fault outlasts restarts until a setting is changed."""
        self._log.contact_names = *self._clients, *names
        self._context.set_fault("contacts_removed", {"names": ", ".join(names)} if names else None)
        self._save_requested.set()

    def _update_quotas(self) -> None:
        """Read a server's quota only while it matters: during a delivery, or once it is spent."""
        notified = {item.contact for item in self._log.deliveries.values() if item.delivered_keys}
        now = self._clock.elapsed()
        for name, client in self._clients.items():
            budget = client.budget
            is_needed = name in notified or not budget.has_quota_for(Priority.HOUSEKEEPING)
            if (
                is_needed
                and now >= budget.quota_expires_at
                and client.allows_request(Priority.INTERACTIVE)
            ):
                budget.quota_expires_at = now + QUOTA_REFRESH_SECONDS
                self._context.tasks.start(partial(self._refresh_quota, client))

    async def _refresh_quota(self, client: ContactClient) -> None:
        await client.refresh_quota()
        self._update_fault()

    async def _run_step(self, step: policy.Step) -> None:
        name = step.contact.name
        client = self._clients[name]
        try:
            if step.group:
                await self._replies.wait_for_stored_replies(self._get_notified_contacts(step.group))
            if step.needs_request and not client.allows_request(step.priority):
                return  # Another job of the same plan has used the budget.
            if step.group:
                await self._notify_contact(client, step.group)
            elif step.delivery:
                await self._withdraw_delivery(client, step.delivery)
            else:
                self._record_result(
                    name, await client.send_notification(self._formatters[name].format_probe())
                )
        except Exception:  # Fail over to the next contact, whatever the cause.
            self._record_result(name, INTERNAL_ERROR)
            raise

    async def _notify_contact(self, client: ContactClient, planned: policy.AlertGroup) -> None:
        log, name = self._log, client.contact.name
        group = next((item for item in log.get_groups() if item.subject == planned.subject), None)
        if not group or group.occurrences.keys().isdisjoint(planned.occurrences):
            return  # A stored reply has acknowledged it.
        group = group.select_occurrences(planned.occurrences)
        keys = list(group.occurrences)
        alerts = [log.alerts[key] for key in keys]
        previous = log.deliveries.get((name, group.subject))
        is_retry = previous and previous.is_retried_by(group)
        reply = " ".join(log.create_token(name, key) for key in keys[:MAX_TOKENS_PER_BUTTON])
        state = log.begin_attempt(name, group)
        counts_before = self._ended_record_counts.copy()
        raised_time = self._get_raised_time(alerts[0], group.occurrences[keys[0]])
        notification = self._formatters[name].format_alerts(
            group.kind, alerts, raised_time, state.sequence_id, reply
        )
        may_clear = group.kind == DISTRESS or not self._has_waiting_distress(name)
        if may_clear and not client.budget.is_quota_low:  # A clear counts as a message.
            error = await client.send_notification(
                notification, clear_ids=[state.delivered_sequence_id]
            )
        else:
            error = await client.send_notification(notification)
        log.end_attempt(name, group.subject, succeeded=not error)
        # If a record ended during the send, the delivery must not enter the next patient's record.
        excluded_beds = {NO_BED, *(self._ended_record_counts - counts_before)}
        for alert in alerts:
            if alert.bed not in excluded_beds and not (error and is_retry):
                self._record_delivery(name, alert, error)
        self._record_result(name, error)
        if group.kind == policy.TEST:
            self._context.tasks.start(partial(self._report_test, client, alerts[0], error))

    def _get_raised_time(self, alert: Alert, seen_at: float) -> float:
        """Timestamps stay ahead after the clock steps back, and a station may see an alert late."""
        seen_time = self._clock.get_wall_time() - (self._clock.elapsed() - seen_at)
        return min(alert.soundings[-1].since, seen_time)

    def _get_notified_contacts(self, group: policy.AlertGroup) -> list[str]:
        """Return the contacts who may already have acknowledged `group` with their button."""
        keys = group.occurrences.keys()
        is_restored = not self._restored_keys.isdisjoint(keys)
        return [
            state.contact
            for state in self._log.deliveries.values()
            if not keys.isdisjoint(state.occurrence_keys if is_restored else state.delivered_keys)
        ]

    def _has_waiting_distress(self, name: str) -> bool:
        """Any clear stops the Android app's continuous sound, even that of another notification."""
        return any(
            group.kind == DISTRESS and (name, group.subject) in self._log.deliveries
            for group in self._log.get_groups()
        )

    async def _withdraw_delivery(
        self, client: ContactClient, delivery: policy.DeliveryState
    ) -> None:
        name, error = client.contact.name, None
        if delivery.may_be_delivered:
            notification = self._formatters[name].format_withdrawal(delivery)
            if self._has_waiting_distress(name):  # Replace the notification in place.
                error = await client.send_notification(
                    notification._replace(sequence_id=delivery.sequence_id)
                )
            else:
                clear_ids = {delivery.sequence_id, delivery.delivered_sequence_id}
                error = await client.send_notification(notification, clear_ids)
            self._record_result(name, error)
        if not error or error.is_permanent:
            del self._log.deliveries[name, delivery.subject]

    def _record_delivery(self, name: str, alert: Alert, error: DeliveryError | None) -> None:
        failure = describe_failure("contact", name, error) if error else None
        delivery = Delivery(
            bed=alert.bed,
            id=alert.id,
            time=self._context.clock.now(),
            contact=name,
            ok=not error,
            reason=format_reason(failure.code, failure.values) if failure else None,
            code=failure.code if failure else None,
            values=failure.values if failure else NO_VALUES,
            station=self._context.is_station,
        )
        self._context.record_delivery(delivery)

    def _record_result(self, name: str, error: DeliveryError | None) -> None:
        if not error and name in self._log.failures:
            self._technical_due_at = self._clock.elapsed() + SYNC_SECONDS
        if error and str(error) != str(self.get_error(name)):
            logger.warning("%s", escape_line(f"Contact {name} cannot be notified: {error}"))
        self._log.record_result(name, error)
        self._update_fault()
        self._context.wake_scheduler()

    def _update_fault(self) -> None:
        errors = {name: error for name in self._clients if (error := self.get_error(name))}
        codes = {error.detail_code for error in errors.values()}
        values = {
            "contact": ", ".join(errors),
            "error": "; ".join(dict.fromkeys(map(str, errors.values()))),
            "detail_code": codes.pop() if len(codes) == 1 else "several",
        }
        self._context.set_fault("contact", values if errors else None)

    async def _report_test(
        self, client: ContactClient, alert: Alert, error: DeliveryError | None
    ) -> None:
        failure = await _get_test_failure(client, error)
        self._context.report_test(Route("contact", client.contact.name), failure, alert.bed)


def describe_failure(code: str, contact: str | None, error: DeliveryError) -> Problem:
    return Problem(code, describe_error(error) | ({"contact": contact} if contact else {}))


async def _get_test_failure(client: ContactClient, error: DeliveryError | None) -> Problem | None:
    code = "contact" if error else "button"
    error = error or await client.check_replies()
    return describe_failure(code, client.contact.name, error) if error else None
