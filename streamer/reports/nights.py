"""The statistics of a period, and of the same hours on earlier days."""

from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

from streamer.domain.sound_statistics import (
    QuietIntervals,
    SoundStatistics,
    compute_sound_statistics,
)
from streamer.protocol.messages import DISTRESS
from streamer.reports.baseline import BASELINE_NIGHT_COUNT, Comparison, compare_night, count_night
from streamer.storage.reader import RecordReader

EARLIER_NIGHT_COUNT = 6
MAX_DAY_SECONDS = 25 * 3600  # The longest day, at the end of daylight saving time.
_MAX_BOUT_SECONDS = 12 * 3600


@dataclass(frozen=True)
class Night:
    start: float
    monitored_seconds: float
    sounds: SoundStatistics
    distress_alert_count: int


def read_night(record: RecordReader, start: int, end: int, exact: bool) -> Night:
    """Unless `exact`, measure quiet in whole minutes, which reads far fewer rows."""
    quiet = QuietIntervals()
    for first, last, tone, milliseconds in record.iterate_tones(start, end, exact):
        # A sender's audio may arrive in blocks, so one row can cover the preceding seconds.
        quiet.add_interval(first, last, tone, max_gap_seconds=max(milliseconds / 1000 - 0.5, 0))
    monitored, with_bouts = record.read_monitored_seconds(start, end)
    bouts = record.read_bouts(start - _MAX_BOUT_SECONDS, end)
    sounds = compute_sound_statistics(
        (b for b in bouts if b.time + b.seconds > start), with_bouts, quiet
    )
    alerts = [
        a for a in record.read_alerts(start, end) if a.kind == DISTRESS and start <= a.since < end
    ]
    return Night(start, monitored, sounds, len(alerts))


def read_earlier_nights(record: RecordReader, start: int, end: int, zone: tzinfo) -> list[Night]:
    """Return the earlier days on which `record` was monitored, latest first."""
    nights = (
        read_night(
            record, _shift_back(start, days, zone), _shift_back(end, days, zone), exact=False
        )
        for days in range(1, EARLIER_NIGHT_COUNT + 1)
    )
    return [night for night in nights if night.monitored_seconds]


def read_comparison(record: RecordReader, start: int, end: int, zone: tzinfo) -> Comparison | None:
    ranges = (
        (_shift_back(start, days, zone), _shift_back(end, days, zone))
        for days in range(1, BASELINE_NIGHT_COUNT + 1)
    )
    night, *earlier = (
        count_night(record.read_bouts(*bounds), record.read_monitored_seconds(*bounds)[1])
        for bounds in ((start, end), *ranges)
    )
    return compare_night(night, earlier)


def _shift_back(time: int, days: int, zone: tzinfo) -> int:
    return int((datetime.fromtimestamp(time, zone) - timedelta(days=days)).timestamp())
