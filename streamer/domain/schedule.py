"""A bed's daily schedules: its monitoring hours, and those of Visitors or TV."""

from collections.abc import Sequence

from streamer.config.hours import (
    Hours,
    describe_local_zone,
    find_next_change,
    find_span,
    is_within_hours,
)
from streamer.domain.clock import Clock
from streamer.domain.state import ScheduledVisit
from streamer.protocol.messages import MonitoringSchedule

SCHEDULE = "schedule"  # The `by` of the events that a schedule causes.


def describe_monitoring(hours: Sequence[Hours], clock: Clock) -> MonitoringSchedule | None:
    """A bed whose clock is not set keeps listening, because the time of day is unknown."""
    if not hours:
        return None
    now = clock.get_wall_time()
    is_listening = not clock.is_wall_time_set or is_within_hours(hours, now)
    zone = describe_local_zone(now)
    return MonitoringSchedule(
        hours=tuple(map(str, hours)),
        resumes=None if is_listening else find_next_change(hours, now),
        zone=zone.zone,
        utc_offset_seconds=zone.utc_offset_seconds,
    )


class VisitSchedule:
    """Starts Visitors or TV once in each occurrence of its daily hours."""

    def __init__(self, last_visit: ScheduledVisit | None) -> None:
        self.last_visit = last_visit

    def update_visit(
        self, hours: Sequence[Hours], now: float, visit_end_time: float | None
    ) -> float | None:
        """Return the duration to give the visit from `now`, or None to leave it unchanged."""
        last, span = self.last_visit, find_span(hours, now) if hours else None
        is_running = bool(last and last.is_running)
        if span is None:
            if is_running:  # The hours or the date were changed.
                self.last_visit = None
            return 0 if is_running else None
        if last and last.span.start == span.start and (last.span == span or not is_running):
            return None
        if not is_running and visit_end_time is not None and visit_end_time >= span.end:
            self.last_visit = ScheduledVisit(span, is_running=False)  # A manual visit covers it.
            return None
        self.last_visit = ScheduledVisit(span, is_running=True)
        return span.end - now

    def override(self) -> None:
        """Leave the visit alone for the rest of this occurrence, as it was ended or set by hand."""
        if self.last_visit:
            self.last_visit = ScheduledVisit(self.last_visit.span, is_running=False)
