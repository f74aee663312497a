"""Every message of docs/protocol.md. The field names are the wire format.

A field without a default is required, and an `optional` one is omitted at its default. Kinds,
causes and states are plain strings, and `extra` holds unknown fields, so that a station forwards
whatever a newer monitor sends.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Annotated, Any, ClassVar, dataclass_transform

from msgspec import Meta

from streamer.protocol.times import Time

# The bounds keep values storable in SQLite. `Number` keeps 60 an integer when it is forwarded.
_BOUNDS = Meta(gt=-(10**15), lt=10**15)
Integer = Annotated[int, _BOUNDS]
Number = Integer | Annotated[float, _BOUNDS]
Values = Mapping[str, object]  # The JSON values for the placeholders of a catalogue entry.
NO_VALUES: Values = MappingProxyType({})
DISTRESS, TECHNICAL = "distress", "technical"
SMOKE_ALARM = "smoke_alarm"  # The one cause that Visitors or TV and monitoring hours never stop.
RAISED, ACKNOWLEDGED, CLEARED = "raised", "acknowledged", "cleared"
BOUT_KINDS = ("talk", "call", "cry", "scream", "cough", "noise", "laugh", "snore", "animal")
# These are logged, but neither become `last_heard` nor end a quiet stretch.
BACKGROUND_KINDS = ("snore", "animal")
SUPERSEDED = "superseded"  # In `extra`: the alert was answered during a broker outage.
RENAMED_TO = "renamed_to"  # In the `values` of a `removed` event.
OFF_HOURS = "off_hours"  # The state and the event of a bed outside its monitoring hours.
WORKING_STATES = ("listening", "paused", OFF_HOURS)  # Those of a bed whose input works.
VERDICTS = ("needed", "not_needed", "television")


def optional[T](default: T) -> T:
    return field(default_factory=lambda: default, metadata={"omitted_value": default})


@dataclass_transform(frozen_default=True, kw_only_default=True)
class _TaggedDataclass:
    """Makes each subclass a frozen, keyword-only dataclass, and registers it under its `type`."""

    type: ClassVar[str]
    registry: ClassVar[dict[str, Any]]

    def __init_subclass__(cls, type: str | None = None) -> None:
        dataclass(frozen=True, kw_only=True)(cls)
        if type:
            cls.type, cls.registry[type] = type, cls


class Message(_TaggedDataclass):
    registry: ClassVar[dict[str, Any]] = {}
    extra: Values = optional(NO_VALUES)


class BedMessage(Message):
    bed: str


class EstimateMessage(BedMessage, type="estimate"):
    seq: Integer = 0
    time: Time
    offset: Number = 0.0
    sound: str
    emotion: str | None = None
    confidence: Number | None = None
    distress: Number | None = None
    level_db: Number
    probabilities: Mapping[str, Number] | None = None
    tone: str = ""


@dataclass(frozen=True)
class Problem:
    code: str
    values: Values = optional(NO_VALUES)


@dataclass(frozen=True, kw_only=True)
class VoiceStatus:
    learnt: bool = False
    progress: Number | None = None  # From 0 to 1, while it is being learnt.
    refused: str | None = None  # The error code of the last attempt.


@dataclass(frozen=True)
class LastHeard:
    what: str
    time: Time  # When that bout ended.


@dataclass(frozen=True, kw_only=True)
class ActiveSnooze:
    cause: str
    until: Time
    by: str | None = optional(None)


@dataclass(frozen=True, kw_only=True)
class MonitoringSchedule:
    """A bed's `monitoring_hours`, with the time zone in which its monitor applies them."""

    hours: tuple[str, ...]
    resumes: Time | None = optional(None)  # Set exactly while the bed is outside `hours`.
    zone: str
    utc_offset_seconds: Integer


@dataclass(frozen=True, kw_only=True)
class Consent:
    reference: str | None = optional(None)  # The care home's identifier of the resident.
    given_by: str | None = optional(None)
    given_on: str | None = optional(None)  # An ISO 8601 date.
    recorded_by: str | None = optional(None)

    @property
    def is_given(self) -> bool:
        return self.given_by is not None


@dataclass(frozen=True, kw_only=True)
class HeldBack:
    """The latest episode that the current visit or snooze has suppressed."""

    cause: str
    since: Time
    ongoing: bool = True
    snoozed: bool = False


@dataclass(frozen=True, kw_only=True)
class AwaitedVerdict:
    """The latest acknowledged distress alert that has no verdict, with its latest sounding."""

    id: str
    cause: str
    since: Time
    sounding: Integer
    acknowledged: Time
    wait_seconds: Number
    by: str | None = optional(None)


class Status(BedMessage, type="status"):
    time: Time
    state: str
    reason: str | None = None
    problems: tuple[Problem, ...] | None = optional(None)  # None only in a format 1 history.
    source: str | None = optional(None)
    sender: str | None = optional(None)  # "page" if the latest sender was a browser.
    gap_seconds: Number | None = None
    paused_until: Time | None = None
    visitors_until: Time | None = None
    sensitivity: str = optional("normal")
    voice: VoiceStatus | None = optional(None)
    last_heard: LastHeard | None = optional(None)
    coughs: Integer = optional(0)  # Since this patient's record began.
    snoozes: tuple[ActiveSnooze, ...] = optional(())
    monitoring: MonitoringSchedule | None = optional(None)
    consent: Consent | None = optional(None)
    held_back: HeldBack | None = optional(None)
    awaiting_verdict: AwaitedVerdict | None = optional(None)
    lost: bool = optional(False)
    record: str | None = optional(None)  # A random key, which changes with the patient.


@dataclass(frozen=True, kw_only=True)
class Sounding:
    """One period in which an alert is raised. A reminder that precedes its answer is part of it."""

    since: Time
    seconds: Number | None = optional(None)  # The wait, once it is acknowledged or cleared.
    acknowledged: Time | None = optional(None)
    by: str | None = optional(None)


class Alert(BedMessage, type="alert"):
    """The cumulative state of an alert, which is also its row in the history.

    `seconds` and `wait_seconds` come from the steady clock. Never derive them from the times.
    """

    id: str
    kind: str
    cause: str | None = optional(None)
    values: Values = optional(NO_VALUES)
    priority: str | None = optional(None)  # None from release 0.2, so call `get_priority`.
    state: str
    reason: str
    time: Time  # Of the last change of state.
    since: Time
    offset: Number = 0.0
    last_heard: Time | None = optional(None)
    ended: Time | None = optional(None)
    seconds: Number | None = optional(None)  # From the first sound, or a fault's `since`.
    reminder: bool = optional(False)
    reminders: Integer = optional(0)
    acknowledged: Time | None = optional(None)  # These three are of the first acknowledgement.
    wait_seconds: Number | None = optional(None)
    by: str | None = optional(None)
    last_by: str | None = optional(None)  # Who acknowledged it last, after a reminder.
    waits: tuple[Sounding, ...] = optional(())  # Empty from release 0.2, so read `soundings`.
    verdict: str | None = optional(None)  # These three are of the latest verdict.
    note: str | None = optional(None)
    verdict_by: str | None = optional(None)
    test: bool = optional(False)
    deaf: bool | None = optional(None)
    missed: bool = optional(False)  # A station did not receive its final state.

    @property
    def is_waiting_distress(self) -> bool:
        return self.kind == DISTRESS and self.state == RAISED

    @property
    def is_waiting_test(self) -> bool:
        return self.test and self.state == RAISED

    @property
    def rounded_seconds(self) -> int | None:
        """The duration that every view shows, or None while the alert is ongoing."""
        return None if self.ended is None else max(round(self.seconds or 0), 1)

    @property
    def rounded_wait_seconds(self) -> int | None:
        return None if self.wait_seconds is None else round(self.wait_seconds)

    @property
    def soundings(self) -> tuple[Sounding, ...]:
        """`waits`, completed from the other fields. If the alert is raised, the last is open."""
        first = Sounding(
            since=self.since, seconds=self.wait_seconds, acknowledged=self.acknowledged, by=self.by
        )
        soundings = self.waits or (first,)
        if self.state == RAISED and soundings[-1].acknowledged is not None:
            return *soundings, Sounding(since=self.time)
        return soundings

    def apply_acknowledgement(self, time: float, wait_seconds: float, by: str | None) -> Alert:
        """Return this raised alert with its open sounding answered at `time`."""
        *earlier, latest = self.soundings
        latest = replace(latest, seconds=wait_seconds, acknowledged=time, by=by)
        alert = replace(self, state=ACKNOWLEDGED, reminder=False, waits=(*earlier, latest))
        if earlier:
            return replace(alert, last_by=by)
        return replace(alert, acknowledged=time, wait_seconds=wait_seconds, by=by)

    def apply_episode(self, event: Event) -> Alert:
        """Return the alert after an `episode_grew` or `episode_ended` event. It ends only once."""
        if self.ended is not None:
            return self
        alert = self
        if event.reason is not None:  # Release 0.1 sent no totals.
            alert = replace(alert, values=event.values, reason=event.reason)
            alert = replace(alert, last_heard=event.last_heard, seconds=event.seconds)
        if event.event != "episode_ended":
            return alert
        end = event.time if event.last_heard is None else event.last_heard
        seconds = max(end - self.since, 0) if event.seconds is None else event.seconds
        return replace(alert, last_heard=end, ended=end, seconds=seconds)


class Event(BedMessage, type="event"):
    event: str
    time: Time
    seconds: Number | None = optional(None)
    id: str | None = optional(None)
    last_heard: Time | None = optional(None)
    cause: str | None = optional(None)
    values: Values = optional(NO_VALUES)
    reason: str | None = optional(None)
    erase: bool | None = optional(None)
    snoozed: bool = optional(False)  # In `held_back`: by a snooze, and not by Visitors or TV.
    by: str | None = optional(None)
    note: str | None = optional(None)


class Heard(BedMessage, type="heard"):
    time: Time
    offset: Number
    what: str
    seconds: Number
    count: Integer
    level_db: Number


class OpenAlerts(BedMessage, type="open_alerts"):
    distress: Integer = 0
    technical: Integer = 0
    alerts: tuple[Alert, ...]
    record: str | None = optional(None)  # A random key, which changes with the patient.


@dataclass(frozen=True)
class Route:
    """A notification route that a test alert exercises."""

    route: str
    contact: str | None = optional(None)


class RouteResult(BedMessage, type="route"):
    route: str
    contact: str | None = optional(None)
    ok: bool
    reason: str | None = None
    code: str | None = optional(None)  # With `values`, the catalogue entry behind `reason`.
    values: Values = optional(NO_VALUES)
    station: bool = optional(False)  # The route belongs to a station.


class Delivery(BedMessage, type="delivery"):
    """The result of sending an alert's notification to a contact."""

    time: Time
    id: str
    contact: str
    ok: bool
    reason: str | None = optional(None)
    code: str | None = optional(None)  # With `values`, the catalogue entry behind `reason`.
    values: Values = optional(NO_VALUES)
    station: bool = optional(False)


class Unknown(BedMessage, type="unknown"):
    """A message of a type that this version does not know. `extra` holds its `type`."""


class Reply(BedMessage, type="reply"):
    request: str
    ref: str | int | None = optional(None)
    routes: tuple[Route, ...] | None = optional(None)
    values: Values = optional(NO_VALUES)


class Error(Message, type="error"):
    reason: str
    code: str | None = optional(None)  # A key under `refusals` in the catalogue.
    values: Values = optional(NO_VALUES)
    bed: str | None = optional(None)
    ref: str | int | None = optional(None)


class Heartbeat(Message, type="heartbeat"):
    bed: str | None = optional(None)
    monitor: str | None = optional(None)


class SignedOut(Message, type="signed_out"): ...


class SettingsChanged(Message, type="settings_changed"): ...


class Notice(Message, type="notice"):
    notice: str | None = None
    problems: tuple[Problem, ...] = optional(())


class Hello(Message, type="hello"):
    protocol: Integer = 1
    version: str | None = optional(None)
    model: str | None = None
    model_sha256: str | None = optional(None)
    labels: tuple[str, ...]
    window: Number
    hop: Number
    role: str = "view"
    name: str | None = optional(None)
    language: str | None = None  # None where nobody has chosen one.
    ingest: bool
    history_seconds: Number
    notice: str | None = None
    problems: tuple[Problem, ...] = optional(())
    station: bool = optional(False)


class SummaryMessage(Message, type="summary"):
    seconds: Number
    voice_seconds: Number
    emotion: str | None
    alerts: Integer
    distress_alerts: Integer
    technical_alerts: Integer
    distress: Number | None
    probabilities: Mapping[str, Number] | None
    bouts: Mapping[str, Integer] = field(default_factory=dict)  # The count of each kind.
    coughs: Integer = 0
    coughs_per_hour: Number | None = None
    longest_quiet_seconds: Number = 0.0
