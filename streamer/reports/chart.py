"""The layout of a timeline. Horizontal values are percentages, and vertical values are pixels."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from streamer.analysis.analyzer import HOP_SECONDS
from streamer.protocol.messages import DISTRESS, TECHNICAL, Heard
from streamer.protocol.tone import VOICE_TONES
from streamer.reports.period import Period

_MIN_SHARE = 0.07  # Keeps one minute of crying visible in a week's view.
_MIN_BOUT_WIDTH = 0.4
_FULL_BAR_SECONDS = 60  # Less distress than this never fills the height of a wide column.
_DAY = 86_400


class Bar(NamedTuple):
    style: str
    x: float
    width: float
    y: float
    height: float


class Chart:
    distress_base, distress_height, tones_base, tones_height = 70, 50, 150, 72

    def __init__(self, period: Period) -> None:
        self._period, self._span = period, max(period.seconds, 1)

    def get_axis_labels(self) -> list[str]:
        period, span = self._period, self._span
        date_format = "date" if span >= 4 * _DAY else "day_minute" if span > _DAY else "minute"
        return [period.format_time(period.start + span * i / 4, date_format) for i in range(5)]

    def get_bars(self) -> Iterator[Bar]:
        seconds = self._period.column_seconds
        width = 100 * seconds / self._span + 0.03  # The overlap hides antialiasing seams.
        columns = self._period.columns
        full_seconds = max(min(seconds, _FULL_BAR_SECONDS), *(c.distress_seconds for c in columns))
        for index, column in enumerate(columns):
            x = 100 * index * seconds / self._span
            if column.distress_seconds:
                height = max(self.distress_height * column.distress_seconds / full_seconds, 1)
                yield Bar("distress", x, width, self.distress_base - height, height)
            top = float(self.tones_base)
            visible_seconds = min(seconds, self._span - index * seconds)
            for tone, share in _get_shares(column.seconds, visible_seconds).items():
                top -= (height := self.tones_height * share)
                yield Bar(tone, x, width, top, height)

    def get_lane_spans(self, bouts: Iterable[Heard]) -> list[tuple[float, float]]:
        """Return (x, width) for `bouts`, merging those that overlap."""
        spans: list[tuple[float, float]] = []
        for bout in bouts:
            start = 100 * (bout.time - self._period.start) / self._span
            end = start + 100 * bout.seconds / self._span
            start = min(max(start, 0), 100 - _MIN_BOUT_WIDTH)
            end = max(end, start + _MIN_BOUT_WIDTH)
            if spans and start <= spans[-1][1]:
                start, previous_end = spans.pop()
                end = max(end, previous_end)
            spans.append((start, end))
        return [(round(start, 2), round(end - start, 2)) for start, end in spans]

    def get_alert_markers(self) -> list[tuple[str, float]]:
        """Return (kind, x) for each alert, with distress last so that it is drawn on top."""
        markers = {
            (
                DISTRESS if alert.kind == DISTRESS else TECHNICAL,
                round(min(max(100 * (alert.since - self._period.start) / self._span, 1), 99), 1),
            )
            for alert in self._period.alerts
            if not alert.test
        }
        return sorted(markers, reverse=True)


def _get_shares(tones: Mapping[str, float], seconds: float) -> dict[str, float]:
    order = (*VOICE_TONES, "fault", "paused", "off_hours", "quiet")
    shares = {tone: max(tones[tone] / seconds, _MIN_SHARE) for tone in order if tones.get(tone)}
    total = sum(shares.values())
    # A column holds a whole number of hops, so a full column may be up to one hop short.
    scale = total if total > 1 - HOP_SECONDS / seconds else 1
    return {tone: share / scale for tone, share in shares.items()}
