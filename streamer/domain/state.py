"""What a bed stores besides its messages. The field names are stored JSON keys.

A field whose name ends in `_at` is a reading of the steady clock.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from streamer.config.hours import Span
from streamer.protocol.messages import (
    Alert,
    AwaitedVerdict,
    BedMessage,
    Consent,
    HeldBack,
    LastHeard,
)


@dataclass(frozen=True)
class EpisodeState:
    id: str
    heard_at: float
    told_at: float  # When its alert was last raised or acknowledged.


@dataclass(frozen=True)
class Recurrence:
    """A detection that would have raised its alert again, had that been acknowledged."""

    seconds: float  # The alert's `seconds` at that moment.
    heard_at: float


@dataclass(frozen=True)
class OpenSounding:
    """The timers of a sounding that awaits its answer."""

    id: str  # Of its alert.
    started_at: float
    recurrences: tuple[Recurrence, ...] = ()


@dataclass(frozen=True)
class LearntVoice:
    shift: tuple[float, ...]
    model: str  # The digest of the model whose scores `shift` applies to.


@dataclass(frozen=True)
class ScheduledVisit:
    """The latest occurrence of the daily hours that was handled."""

    span: Span
    is_running: bool  # False once it has ended or a carer has overridden it.


@dataclass(frozen=True)
class Intensity:
    """How loud and how distressed a cause sounded at one finding."""

    level_db: float
    distress: float  # The mean over the voiced hops of the window.
    outcry_seconds: float  # Of recent wordless distress, which the rules may count as calling.


@dataclass(frozen=True)
class CausePeak:
    cause: str
    intensity: Intensity
    is_used: bool = False  # A snooze has taken it as its baseline, so the next finding replaces it.


@dataclass(frozen=True)
class SnoozeState:
    cause: str
    ends_at: float
    by: str | None
    baseline: Intensity | None


@dataclass(frozen=True, kw_only=True)
class BedState:
    bed: str
    source: str = "none"
    is_primary: bool | None = None  # None in a state that an earlier version stored.
    gated_camera: str | None = None  # The redacted URL of its stream, if that has a noise gate.
    sender: str | None = None
    saved_at: float = 0.0
    mode_ends_at: Mapping[str, float] = field(default_factory=dict)
    raised_at: Mapping[str, float] = field(default_factory=dict)  # By the id of an open alert.
    soundings: tuple[OpenSounding, ...] = ()
    episodes: tuple[EpisodeState, ...] = ()
    voice: LearntVoice | None = None
    scheduled: ScheduledVisit | None = None
    last_heard: LastHeard | None = None
    coughs: int = 0
    consent: Consent | None = None
    snoozes: tuple[SnoozeState, ...] = ()
    peaks: tuple[CausePeak, ...] = ()
    held_back: HeldBack | None = None
    awaiting_verdict: AwaitedVerdict | None = None


@dataclass(frozen=True)
class AlertRevision:
    """An update of an alert's row that changes no state, so it is stored but not published."""

    alert: Alert

    @property
    def bed(self) -> str:
        return self.alert.bed


Output = BedMessage | AlertRevision | BedState
