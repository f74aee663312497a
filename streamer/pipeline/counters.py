"""The per-bed counters behind /metrics. They start at zero with the process."""

from collections import Counter, deque
from dataclasses import dataclass, field

from streamer.protocol.messages import RAISED, Alert

WAIT_BUCKETS = (10, 30, 60, 120, 300, 600, 1800, float("inf"))
_MAX_CACHED_IDS = 1000


@dataclass
class BedCounters:
    estimates: int = 0
    alerts: Counter[tuple[str, str]] = field(default_factory=Counter)  # By kind and cause.
    deliveries: Counter[tuple[str, bool]] = field(default_factory=Counter)  # By contact and `ok`.
    verdicts: Counter[str] = field(default_factory=Counter)
    missed_events: int = 0
    waits: Counter[float] = field(default_factory=Counter)  # Cumulative, by upper bound.
    total_wait_seconds: float = 0.0
    _last_verdicts: dict[str, str] = field(default_factory=dict)  # By alert id.
    _missed_event_ids: deque[str | None] = field(
        default_factory=lambda: deque(maxlen=_MAX_CACHED_IDS)
    )

    def count_missed_event(self, event_id: str | None) -> None:
        """A retry or a correction repeats its `event_id`, and counts nothing."""
        if event_id is None or event_id not in self._missed_event_ids:
            self.missed_events += 1
            self._missed_event_ids.append(event_id)

    def count_alert(self, alert: Alert, previous: Alert | None) -> None:
        """`previous` is its last state, if it was open. A duplicate message counts nothing."""
        if previous is None and alert.state == RAISED and not alert.test:
            self.alerts[alert.kind, alert.cause or ""] += 1
        if previous and previous.is_waiting_distress:
            for sounding in alert.soundings[len(previous.soundings) - 1 :]:
                if sounding.acknowledged is not None and (seconds := sounding.seconds) is not None:
                    self.total_wait_seconds += seconds
                    self.waits.update(bound for bound in WAIT_BUCKETS if seconds <= bound)
        if alert.verdict and self._last_verdicts.get(alert.id) != alert.verdict:
            self.verdicts[alert.verdict] += 1
            self._last_verdicts[alert.id] = alert.verdict
            if len(self._last_verdicts) > _MAX_CACHED_IDS:
                del self._last_verdicts[next(iter(self._last_verdicts))]
