"""Daily time ranges, in the machine's time zone."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby

from streamer.protocol.refusals import Refusal

_MINUTES_PER_DAY = 24 * 60
_TIME_PATTERN = r"\s*([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)\s*"


@dataclass(frozen=True)
class Hours:
    """Wall-clock minutes since midnight. `end` may be on the next day."""

    start: int
    end: int

    def __str__(self) -> str:
        end = self.end - _MINUTES_PER_DAY if self.end > _MINUTES_PER_DAY else self.end
        return "-".join(f"{minutes // 60:02}:{minutes % 60:02}" for minutes in (self.start, end))


ALL_DAY = Hours(0, _MINUTES_PER_DAY)


@dataclass(frozen=True)
class Span:
    """One occurrence of an `Hours`, in Unix time."""

    start: float
    end: float


@dataclass(frozen=True)
class TimeZone:
    zone: str
    utc_offset_seconds: int


def parse_hours(key: str, value: object, max_hours: int) -> tuple[Hours, ...]:
    """Parse one range, or a list of ranges."""
    ranges, pattern = [], f"{_TIME_PATTERN}[-\u2013]{_TIME_PATTERN}"
    for text in value if isinstance(value, list) else [value]:
        if not (match := re.fullmatch(pattern, text) if isinstance(text, str) else None):
            reason = f'{key} must be hours like "22:00-06:30", or a list of them, not {text!r}'
            raise Refusal("bad_hours", reason, text=str(text))
        start = (60 * int(match[1]) + int(match[2])) % _MINUTES_PER_DAY
        end = 60 * int(match[3]) + int(match[4])
        end += _MINUTES_PER_DAY if end < start else 0
        if not 0 < end - start <= 60 * max_hours:
            reason = f"{key}: {text!r} must last from a minute to {max_hours} hours"
            if end == start:
                raise Refusal("bad_hours", reason, text=str(text))
            raise Refusal("long_hours", reason, most=str(max_hours))
        ranges.append(Hours(start, end))
    return tuple(ranges)


def get_longest_run_minutes(ranges: Iterable[Hours], max_gap_minutes: int) -> int:
    """Return the longest time that `ranges` cover with no gap over `max_gap_minutes`."""
    padded = (range(hours.start, hours.end + max_gap_minutes) for hours in ranges)
    covered = {minute % _MINUTES_PER_DAY for minutes in padded for minute in minutes}
    runs = groupby(range(2 * _MINUTES_PER_DAY), lambda minute: minute % _MINUTES_PER_DAY in covered)
    return max(
        (len(list(run)) - max_gap_minutes for is_covered, run in runs if is_covered), default=0
    )


def describe_local_zone(time: float) -> TimeZone:
    """Return the machine's zone at `time`, by its IANA name if it has one."""
    local = datetime.fromtimestamp(time).astimezone()
    path = os.environ.get("TZ") or os.path.realpath("/etc/localtime")
    match = re.fullmatch(r"(?:.*/zoneinfo/|:)?([A-Za-z_]+(?:/[\w+-]+)+)", path)
    offset = local.utcoffset() or timedelta()
    return TimeZone(match[1] if match else local.tzname() or "", int(offset.total_seconds()))


def list_boundaries(ranges: Iterable[Hours], time: float) -> list[float]:
    """Return the times at which a range starts or ends in the two days after `time`, in order."""
    today = _get_midnight(time)
    boundaries = {
        (today + timedelta(days=day, minutes=minutes)).timestamp()
        for hours in ranges
        for minutes in (hours.start, hours.end)
        for day in (-1, 0, 1, 2)
    }
    return sorted(boundary for boundary in boundaries if boundary > time)


def is_within_hours(ranges: Sequence[Hours], time: float) -> bool:
    """An empty `ranges` means always."""
    return not ranges or find_span(ranges, time) is not None


def find_next_change(ranges: Sequence[Hours], time: float) -> float | None:
    """Return when `is_within_hours` next changes, or None if it never does."""
    is_within, boundaries = is_within_hours(ranges, time), list_boundaries(ranges, time)
    return next((item for item in boundaries if is_within_hours(ranges, item) != is_within), None)


def find_span(ranges: Iterable[Hours], time: float) -> Span | None:
    """Return the occurrence that contains `time`. If several do, return the last to end."""
    today = _get_midnight(time)
    spans = (
        Span(*((midnight + timedelta(minutes=m)).timestamp() for m in (hours.start, hours.end)))
        for hours in ranges
        for midnight in (today, today - timedelta(days=1))
    )
    matches = (span for span in spans if span.start <= time < span.end)
    return max(matches, key=lambda span: span.end, default=None)


def _get_midnight(time: float) -> datetime:
    return datetime.fromtimestamp(time).replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
