"""A time range of one record, aggregated for a timeline or a report."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, tzinfo
from functools import cached_property

from streamer.protocol.catalogue import ENGLISH, format_date
from streamer.protocol.messages import DISTRESS, Alert, Delivery, Event
from streamer.protocol.tone import VOICE_TONES
from streamer.reports.baseline import Comparison
from streamer.reports.nights import (
    MAX_DAY_SECONDS,
    Night,
    read_comparison,
    read_earlier_nights,
    read_night,
)
from streamer.storage.alert_statistics import AlertStatistics, summarize_by_cause, summarize_by_day
from streamer.storage.durations import DURATION_KEYS, LOGGED_MODES, split_milliseconds
from streamer.storage.reader import RecordReader
from streamer.storage.waits import Wait, get_waits

_MAX_COLUMNS = 200
_MIN_NIGHT_SECONDS = 4 * 3600


@dataclass
class Column:
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))  # By tone.
    distress_seconds: float = 0.0


class Period:
    def __init__(
        self,
        record: RecordReader,
        start: float,
        end: float,
        zone: tzinfo | None,
        language: str = ENGLISH,
        now: float | None = None,
    ) -> None:
        """Times are shown in `zone`, or as offsets into a recording if that is None.

        Without `now`, `end` must be the present. With `now`, the range is clipped to it.
        """
        self._now = end if now is None else now
        is_past = now is not None and end < now
        if now is not None and not is_past:
            start, end = min(start, now), now
        self.language, self._query_end = language, math.ceil(end) if is_past else int(end) + 1
        width = max(math.ceil((end - start) / _MAX_COLUMNS), 1)
        self.column_seconds = width = width if width < 60 else math.ceil(width / 60) * 60
        step = min(width, 60)
        self.start, self.end, self._zone = int(start) // step * step, end, zone
        self.seconds = end - self.start
        self.columns = [Column() for _ in range(max(math.ceil(self.seconds / width), 1))]
        milliseconds: Counter[str] = Counter()
        for bucket in record.read_buckets(self.start, self._query_end, width):
            column = self.columns[min(bucket.column, len(self.columns) - 1)]
            column.distress_seconds += bucket.distress_milliseconds / 1000
            durations = split_milliseconds(
                bucket.tone, bucket.milliseconds, bucket.voice_milliseconds
            )
            milliseconds.update(durations)
            for name, amount in durations.items():
                column.seconds[name] += amount / 1000
        self.totals = {tone: milliseconds[tone] / 1000 for tone in DURATION_KEYS}
        self.voice_seconds = sum(milliseconds[tone] for tone in VOICE_TONES) / 1000
        # The time before the record began is not downtime.
        record_start = record.find_start_time()
        self.record_start = record_start if record_start > self.start + step else None
        self.recorded_seconds = max(end - (self.record_start or self.start), 0)
        self.stopped_seconds = max(self.recorded_seconds - sum(self.totals.values()), 0)
        self.alerts = record.read_alerts(start, end if is_past else math.inf)
        # An alert that spans two shifts counts in the first.
        self._raised = [alert for alert in self.alerts if alert.since >= self.start]
        events = record.read_messages_of_type(Event, self.start, end if is_past else end + 1)
        self.held_back = [event for event in events if event.event == "held_back"]
        self.mode_changes = [event for event in events if event.event in LOGGED_MODES]
        self.missed_events = [event for event in events if event.event == "missed_event"]
        self.bed, self._record = record.bed, record

    @cached_property
    def night(self) -> Night:
        exact = self._zone is None or self.seconds <= MAX_DAY_SECONDS
        return read_night(self._record, self.start, self._query_end, exact)

    @cached_property
    def earlier_nights(self) -> list[Night]:
        if self._zone is None or not self._is_comparable:
            return []
        return read_earlier_nights(self._record, self.start, self._query_end, self._zone)

    @cached_property
    def comparison(self) -> Comparison | None:
        if self._zone is None or not self._is_comparable:
            return None
        return read_comparison(self._record, self.start, self._query_end, self._zone)

    @property
    def _is_comparable(self) -> bool:
        return _MIN_NIGHT_SECONDS <= self.seconds <= MAX_DAY_SECONDS

    @property
    def has_listened(self) -> bool:
        return self.voice_seconds + self.totals["quiet"] > 0

    @cached_property
    def deliveries(self) -> dict[str, dict[str, list[Delivery]]]:
        """By alert id, then by contact."""
        start = min([self.start, *(alert.since for alert in self.alerts)])
        by_alert: dict[str, dict[str, list[Delivery]]] = {}
        for delivery in self._record.read_messages_of_type(Delivery, start, math.inf):
            by_alert.setdefault(delivery.id, {}).setdefault(delivery.contact, []).append(delivery)
        return by_alert

    @cached_property
    def statistics(self) -> list[AlertStatistics]:
        return summarize_by_cause(self._raised, self._now)

    @cached_property
    def daily_statistics(self) -> dict[date, list[AlertStatistics]]:
        return summarize_by_day(self._raised, self._zone, self._now)

    @property
    def episode_count(self) -> int:
        return len(self.episode_starts)

    @cached_property
    def episode_starts(self) -> list[float]:
        """Overlapping distress alerts, one per cause, count as one episode."""
        starts, episode_end = [], -math.inf
        for alert in self.alerts:
            if alert.kind == DISTRESS:
                if alert.since > episode_end:
                    starts.append(alert.since)
                episode_end = max(episode_end, math.inf if alert.ended is None else alert.ended)
        return starts

    def get_waits(self, alert: Alert) -> list[Wait]:
        return get_waits(alert, self._now)

    def format_time(self, time: float, date_format: str = "day_second") -> str:
        """`date_format` is a key of the catalogue's `dates`."""
        if self._zone is None:
            return f"{int(time) // 3600}:{datetime.fromtimestamp(time, UTC):%M:%S}"
        return format_date(datetime.fromtimestamp(time, self._zone), date_format, self.language)
