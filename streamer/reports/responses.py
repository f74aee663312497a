"""The response report: each bed's data, and its aggregation for the ward. It names no carer."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from typing import NamedTuple

from streamer.protocol.catalogue import format_date, format_entry
from streamer.protocol.messages import DISTRESS, Event, Number
from streamer.protocol.times import Time
from streamer.reports import pages
from streamer.storage.alert_statistics import (
    ALL_CAUSES,
    AlertOutcome,
    AlertStatistics,
    get_outcome,
    summarize_outcomes,
)
from streamer.storage.reader import RecordReader

DOWNTIME_REASONS = ("off_hours", "paused", "fault", "not_running", "no_record")
_MIN_NOT_RUNNING_SECONDS = 5  # The writer's batch is not yet in the database.


@dataclass(frozen=True, kw_only=True)
class BedResponses:
    """What a monitor reports of one bed, over all of its records."""

    bed: str
    is_removed: bool
    record_count: int
    outcomes: tuple[AlertOutcome, ...]
    missed_event_count: int
    downtime_seconds: Mapping[str, Number]  # By reason.
    has_consent: bool  # In the current record.


@dataclass(frozen=True, kw_only=True)
class ResponseData:
    start: Time
    end: Time
    beds: tuple[BedResponses, ...]  # The requested bed, and any removed beds of its monitor.


class _Row(NamedTuple):
    name: str
    statistics: AlertStatistics
    percentile_90_seconds: int | None


def read_response_data(
    records: Sequence[RecordReader], start: float, end: float, now: float
) -> ResponseData:
    """`records` is oldest first, and ends with the current record of the requested bed."""
    start, current = start // 60 * 60, records[-1]
    names = dict.fromkeys(record.bed for record in reversed(records))
    beds = (
        _read_bed([r for r in records if r.bed == name], current, int(start), end, now)
        for name in names
    )
    return ResponseData(
        start=start, end=end, beds=tuple(b for b in beds if b.record_count or not b.is_removed)
    )


def _read_bed(
    records: Sequence[RecordReader], current: RecordReader, start: int, end: float, now: float
) -> BedResponses:
    outcomes: list[AlertOutcome] = []
    milliseconds: Counter[str] = Counter()
    recorded_seconds = stored_seconds = 0.0
    record_count = missed_event_count = 0
    for record in records:
        last = end if record is current else min(record.find_end_time(), end)
        seconds = max(last - max(record.find_start_time() or last, start), 0)
        outcomes += _read_outcomes(record, start, end, now)
        recorded_seconds, record_count = recorded_seconds + seconds, record_count + (seconds > 0)
        stored_milliseconds, unmonitored_milliseconds = record.read_downtime(start, end)
        stored_seconds += stored_milliseconds / 1000
        milliseconds.update(unmonitored_milliseconds)
        messages = record.iterate_messages(start, end, '"missed_event"')
        missed_event_count += sum(
            isinstance(message, Event) and message.event == "missed_event" for message in messages
        )
    not_running = recorded_seconds - stored_seconds
    downtime = {reason: milliseconds[reason] / 1000 for reason in DOWNTIME_REASONS} | {
        "not_running": not_running if not_running >= _MIN_NOT_RUNNING_SECONDS else 0,
        "no_record": max(end - start - recorded_seconds, 0),
    }
    return BedResponses(
        bed=records[0].bed,
        is_removed=current not in records,
        record_count=record_count,
        outcomes=tuple(outcomes),
        missed_event_count=missed_event_count,
        downtime_seconds=downtime,
        has_consent=current in records and current.has_consent(),
    )


def _read_outcomes(
    record: RecordReader, start: int, end: float, now: float
) -> Iterator[AlertOutcome]:
    """Yield each distress alert that sounded in the period, with only the waits that overlap it."""
    for alert in record.read_alerts(start, end):
        if alert.kind == DISTRESS:
            outcome = get_outcome(alert, now)
            is_future_dated = alert.since >= end  # It was raised while the clock was ahead.
            waits = tuple(w for w in outcome.waits if is_future_dated or w.overlaps(start, end))
            if waits:
                yield replace(outcome, since=waits[0].since, waits=waits)


def render_response_page(
    found: Mapping[str, ResponseData], missing: Mapping[str, str], zone: tzinfo, language: str
) -> str:
    """`missing` maps each bed without data to the sentence that explains why."""
    # A station gives distinct names to monitors whose beds have the same name.
    named_beds = (
        bed if bed.is_removed else replace(bed, bed=name)
        for name, data in found.items()
        for bed in data.beds
    )
    beds = sorted(named_beds, key=lambda bed: bed.is_removed)
    outcomes = [outcome for bed in beds for outcome in bed.outcomes]
    causes = sorted({outcome.cause for outcome in outcomes})
    hours = Counter(datetime.fromtimestamp(outcome.since, zone).hour for outcome in outcomes)
    unanswered = [
        (wait, bed.bed, outcome.cause)
        for bed in beds
        for outcome in bed.outcomes
        for wait in outcome.waits
        if wait.is_unanswered
    ]
    section = pages.render_template(
        "responses.html",
        language,
        format_time=lambda time, name: format_date(
            datetime.fromtimestamp(time, zone), name, language
        ),
        data=next(iter(found.values()), None),
        missing=missing,
        beds=beds,
        total=_create_row(ALL_CAUSES, outcomes),
        bed_rows=[_create_row(bed.bed, bed.outcomes) for bed in beds],
        cause_rows=[_create_row(c, [o for o in outcomes if o.cause == c]) for c in causes],
        hour_counts=[hours[hour] for hour in range(24)],
        unanswered=sorted(unanswered, key=lambda item: item[0].since),
        reasons=DOWNTIME_REASONS,
    )
    return pages.render_page(
        format_entry("report", "response_report", language=language), [section], language
    )


def _create_row(name: str, outcomes: Sequence[AlertOutcome]) -> _Row:
    """The percentile is by nearest rank, so it is a wait that occurred."""
    waits = sorted(seconds for outcome in outcomes for seconds in outcome.answered_seconds)
    percentile = waits[math.ceil(len(waits) * 9 / 10) - 1] if waits else None
    return _Row(name, summarize_outcomes(name, outcomes), percentile)
