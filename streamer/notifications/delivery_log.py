"""The unacknowledged alerts, and what each contact has been sent about them. No I/O."""

import base64
import hmac
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from copy import replace

from msgspec import Struct, field

from streamer.config.settings import Contact
from streamer.domain.alerts import create_raised_alert, promote_alert
from streamer.domain.clock import Clock, ClockSnapshot
from streamer.notifications.duty import DutyOverride
from streamer.notifications.policy import TEST, AlertGroup, ContactFailure, DeliveryState
from streamer.notifications.transports.base import DeliveryError
from streamer.protocol.faults import FAULTS, Severity
from streamer.protocol.messages import ACKNOWLEDGED, DISTRESS, RAISED, TECHNICAL, Alert, Problem
from streamer.protocol.priorities import get_priority, select_highest
from streamer.protocol.requests import STATION

NO_BED = ""  # The `bed` of the alert that represents a server-wide notice.


class AlertOccurrence(Struct, frozen=True, kw_only=True):
    """One sounding of an alert, from when it is raised until it is acknowledged."""

    key: str
    bed: str
    id: str
    raised_at: float = field(name="at")
    reminders: int
    pressed_by: str | None = None  # The contact whose button the bed has yet to confirm.
    pressed_at: float | None = None
    sounding: int | None = None  # Its number in the alert. Release 0.2 stored none.


class Snapshot(Struct, frozen=True, kw_only=True):
    """The content of deliveries.json. Each field's name, or its `name=`, is a stored key."""

    format: int = 1
    secret: str = field(default_factory=lambda: secrets.token_hex(16))
    clock: ClockSnapshot | None = field(name="moment", default=None)
    occurrences: tuple[AlertOccurrence, ...] = field(name="rises", default=())
    deliveries: tuple[DeliveryState, ...] = field(name="rings", default=())
    failures: tuple[ContactFailure, ...] = field(name="troubles", default=())
    verified_tokens: tuple[str, ...] = ()  # See `create_test_token`.
    contact_names: tuple[str, ...] = ()  # To detect contacts that vanish during a restart.
    duty_overrides: tuple[DutyOverride, ...] = ()


class DeliveryLog:
    def __init__(self, snapshot: Snapshot, clock: Clock) -> None:
        self._secret, self._clock = snapshot.secret, clock
        self.deliveries = {
            (item.contact, item.subject): self._fill_sequence_ids(item)
            for item in snapshot.deliveries
        }
        # The URL may have been corrected during the restart, so every failure gets one retry.
        self.failures = {f.contact: replace(f, is_permanent=False) for f in snapshot.failures}
        self.verified_tokens = set(snapshot.verified_tokens)
        self.contact_names = snapshot.contact_names
        self.duty_overrides = {item.contact: item for item in snapshot.duty_overrides}
        self.alerts: dict[str, Alert] = {}  # The raised alerts, by occurrence key.
        self._occurrences = {(item.bed, item.id): item for item in snapshot.occurrences}

    def create_snapshot(self) -> Snapshot:
        return Snapshot(
            secret=self._secret,
            occurrences=tuple(self._occurrences.values()),
            deliveries=tuple(self.deliveries.values()),
            failures=tuple(self.failures.values()),
            verified_tokens=tuple(sorted(self.verified_tokens)),
            contact_names=self.contact_names,
            duty_overrides=tuple(self.duty_overrides.values()),
        )

    def get_unconfirmed_keys(self) -> set[str]:
        """Return the occurrences from before a restart whose alerts have not been seen since."""
        return {item.key for item in self._occurrences.values()} - self.alerts.keys()

    def get_pressed_occurrences(self) -> list[AlertOccurrence]:
        return [o for o in self._occurrences.values() if o.pressed_by and o.key in self.alerts]

    def get_groups(self) -> list[AlertGroup]:
        groups: defaultdict[tuple[str, str], dict[str, float]] = defaultdict(dict)
        for occurrence in self._occurrences.values():
            if (alert := self.alerts.get(occurrence.key)) and not occurrence.pressed_by:
                groups[_get_subject_and_kind(alert)][occurrence.key] = occurrence.raised_at
        return [self._create_group(*key, times) for key, times in groups.items()]

    def apply_alert(self, alert: Alert) -> None:
        known = self._occurrences.get((alert.bed, alert.id))
        if known and (alert.state != RAISED or self._has_sounded_again(alert, known)):
            self._end_occurrence(known, _get_acknowledger(alert, known))
            known = None
        if alert.state != RAISED:
            return
        # Old replies stay on the server and must not match a later occurrence. `reminders` alone
        # is not unique: a notice has none, and a restart may reset it.
        key = known.key if known else f"{alert.bed}/{alert.id}/{alert.reminders}/{alert.time:.3f}"
        occurrence = known or AlertOccurrence(
            key=key, bed=alert.bed, id=alert.id, raised_at=self._clock.elapsed(), reminders=0
        )
        self._occurrences[alert.bed, alert.id] = replace(
            occurrence, reminders=alert.reminders, sounding=len(alert.soundings)
        )
        self.alerts[key] = alert

    def update_alert_text(self, alert: Alert) -> None:
        """Use the text of `alert` in later notifications, without starting an occurrence."""
        if (known := self._occurrences.get((alert.bed, alert.id))) and known.key in self.alerts:
            self.alerts[known.key] = alert

    def apply_notices(self, problems: Sequence[Problem]) -> None:
        """Represent each of the server-wide `problems` as a technical alert of `NO_BED`."""
        codes, now = {problem.code for problem in problems}, self._clock.now()
        self.end_occurrences(
            lambda item: item.bed == NO_BED and item.id not in codes and item.key in self.alerts
        )
        for problem in problems:
            known = self._occurrences.get((NO_BED, problem.code))
            since = self.alerts[known.key].since if known and known.key in self.alerts else now
            alert = create_raised_alert(NO_BED, problem.code, TECHNICAL, problem, since)
            is_critical = FAULTS[problem.code].severity is Severity.CRITICAL
            self.apply_alert(replace(alert, deaf=is_critical))

    def promote_notices(self) -> None:
        """No bed tracks the wait of a notice's alert, so it is promoted here."""
        for item in self._occurrences.values():
            if item.bed == NO_BED and (alert := self.alerts.get(item.key)):
                wait_seconds = self._clock.elapsed() - item.raised_at
                self.alerts[item.key] = promote_alert(alert, wait_seconds) or alert

    def end_occurrences(self, predicate: Callable[[AlertOccurrence], bool]) -> None:
        for occurrence in list(filter(predicate, self._occurrences.values())):
            self._end_occurrence(occurrence)

    def retain_contacts(self, names: Collection[str]) -> None:
        self.deliveries = {key: item for key, item in self.deliveries.items() if key[0] in names}
        self.failures = {name: item for name, item in self.failures.items() if name in names}

    def carry_over_contact(self, previous: Contact, contact: Contact) -> None:
        """Keep an edited contact's verification, and their override unless `hours` changed."""
        if previous.url == contact.url and self.is_verified(previous):
            self.verified_tokens.add(self.create_test_token(contact))
        override = self.duty_overrides.pop(previous.name, None)
        if override and previous.hours == contact.hours:
            self.duty_overrides[contact.name] = replace(override, contact=contact.name)

    def create_token(self, contact: str, key: str) -> str:
        """Return an HMAC of `contact` and `key`, so that no token needs to be stored."""
        digest = hmac.digest(self._secret.encode(), f"{contact}\n{key}".encode(), "sha256")
        return base64.urlsafe_b64encode(digest[:12]).decode()

    def create_test_token(self, contact: Contact) -> str:
        """Return the reply of a test's button. It changes with the URL, and so with the phone."""
        return self.create_token(contact.name, f"{TEST}\n{contact.url}")

    def is_verified(self, contact: Contact) -> bool:
        return self.create_test_token(contact) in self.verified_tokens

    def apply_reply(self, contact: Contact, reply: str, age_seconds: float = 0) -> None:
        """Mark the occurrences whose tokens are in `reply`. Stale or forged tokens are ignored."""
        tokens, name, test_token = set(reply.split()), contact.name, self.create_test_token(contact)
        self.verified_tokens |= tokens & {test_token}
        for alert_key, occurrence in list(self._occurrences.items()):
            if not occurrence.pressed_by and self.create_token(name, occurrence.key) in tokens:
                pressed_at = self._clock.elapsed() - age_seconds
                self._occurrences[alert_key] = replace(
                    occurrence, pressed_by=name, pressed_at=pressed_at
                )
                self._set_acknowledged_by(occurrence, name)
                self.verified_tokens.add(test_token)

    def begin_attempt(self, contact: str, group: AlertGroup) -> DeliveryState:
        """A phone sounds once per sequence id, so only the retry of an attempt reuses its id."""
        previous = self.deliveries.get((contact, group.subject))
        sequence_id = self.create_token(contact, f"{group.subject}\n{self._clock.elapsed()}")
        if previous and previous.is_retried_by(group):
            sequence_id = previous.sequence_id
        state = self.deliveries[contact, group.subject] = DeliveryState(
            contact=contact,
            subject=group.subject,
            kind=group.kind,
            beds=tuple(dict.fromkeys(self.alerts[key].bed for key in group.occurrences)),
            attempted_keys=tuple(group.occurrences),
            attempted_at=self._clock.elapsed(),
            delivered_keys=previous.delivered_keys if previous else (),
            delivered_at=previous.delivered_at if previous else 0.0,
            delivery_count=previous.delivery_count if previous else 0,
            priority=group.priority,
            sequence_id=sequence_id,
            delivered_sequence_id=previous.delivered_sequence_id if previous else "",
            delivered_priority=previous.delivered_priority if previous else group.priority,
        )
        return state

    def end_attempt(self, contact: str, subject: str, succeeded: bool) -> None:
        state = self.deliveries[contact, subject]
        if succeeded:
            keys, now = state.attempted_keys, self._clock.elapsed()
            count = state.delivery_count + 1 if set(state.delivered_keys) & set(keys) else 1
            state = replace(state, delivered_keys=keys, delivered_at=now, delivery_count=count)
            state = replace(
                state, delivered_sequence_id=state.sequence_id, delivered_priority=state.priority
            )
        self.deliveries[contact, subject] = replace(state, failed=not succeeded)

    def record_result(self, contact: str, error: DeliveryError | None) -> None:
        previous = self.failures.pop(contact, None)
        if error:
            self.failures[contact] = ContactFailure(
                contact=contact,
                error=str(error),
                detail_code=error.detail_code,
                failure_count=previous.failure_count + 1 if previous else 1,
                failed_at=self._clock.elapsed(),
                retry_after=error.retry_after,
                is_permanent=error.is_permanent,
            )

    def _create_group(self, subject: str, kind: str, times: dict[str, float]) -> AlertGroup:
        beds = {key: self.alerts[key].bed for key in times}
        priority = select_highest(*(get_priority(self.alerts[key]) for key in times))
        return AlertGroup(subject, kind, times, beds, priority)

    def _has_sounded_again(self, alert: Alert, occurrence: AlertOccurrence) -> bool:
        """The acknowledgement between two soundings can be missed, in a restart or an outage."""
        if alert.waits and occurrence.sounding:
            return len(alert.soundings) != occurrence.sounding
        was_acknowledged = alert.acknowledged is not None or occurrence.pressed_by is not None
        is_restored = occurrence.key not in self.alerts
        return is_restored and was_acknowledged and alert.reminders > occurrence.reminders

    def _fill_sequence_ids(self, state: DeliveryState) -> DeliveryState:
        """Release 0.2 stored no ids: it derived one from the subject."""
        if state.sequence_id:
            return state
        sequence_id = self.create_token(state.contact, state.subject)
        return replace(state, sequence_id=sequence_id, delivered_sequence_id=sequence_id)

    def _end_occurrence(self, occurrence: AlertOccurrence, by: str | None = None) -> None:
        del self._occurrences[occurrence.bed, occurrence.id]
        self.alerts.pop(occurrence.key, None)
        if by:
            self._set_acknowledged_by(occurrence, by)

    def _set_acknowledged_by(self, occurrence: AlertOccurrence, name: str) -> None:
        for key, delivery in self.deliveries.items():
            if occurrence.key in delivery.occurrence_keys:
                self.deliveries[key] = replace(delivery, acknowledged_by=name)


def _get_subject_and_kind(alert: Alert) -> tuple[str, str]:
    if alert.test:
        return f"{TEST}/{alert.bed}", TEST
    if alert.kind == TECHNICAL:
        return f"{TECHNICAL}/{alert.cause}", TECHNICAL
    return f"{DISTRESS}/{alert.bed}/{alert.id}", DISTRESS


def _get_acknowledger(alert: Alert, occurrence: AlertOccurrence) -> str | None:
    """Return who answered the sounding of `occurrence`, or None if nobody is known to have."""
    soundings = alert.soundings
    number = occurrence.sounding or len(soundings)
    if not alert.waits and alert.state == ACKNOWLEDGED:  # A monitor of release 0.2.
        return alert.last_by or alert.by or STATION
    if number > len(soundings) or soundings[number - 1].acknowledged is None:
        return None
    return soundings[number - 1].by or STATION
