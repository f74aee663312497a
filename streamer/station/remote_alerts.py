"""A station's copy of one monitor's open alerts, and the acknowledgements that it has yet to send.

A raised distress alert stays raised until a person is known to have answered it.
"""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from streamer.domain.alerts import promote_alert
from streamer.domain.causes import RECURRENCE_SECONDS
from streamer.domain.clock import Clock
from streamer.domain.state import AlertRevision, Output
from streamer.protocol.messages import CLEARED, RAISED, Alert, Event, OpenAlerts
from streamer.protocol.priorities import MEDIUM, get_priority
from streamer.protocol.requests import STATION, Acknowledge
from streamer.station.roster import PendingAcknowledgement, ReportedAlert

_PROMOTION_DELAY_SECONDS = 3.0  # Lets a live monitor promote an alert first.


class RemoteAlerts:
    def __init__(self, clock: Clock, publish: Callable[[Output], None]) -> None:
        self._clock, self._publish = clock, publish
        # Each of these is by alert id.
        self.reported: dict[str, ReportedAlert] = {}
        self.displayed: dict[str, Alert] = {}  # With any pending acknowledgement applied.
        self.pending: dict[str, PendingAcknowledgement] = {}
        self._acknowledged_at: dict[str, float] = {}  # Steady times for `pending`.
        self._raised_at: dict[str, tuple[int, float]] = {}  # A sounding's number and steady time.
        self.orphan_ids: set[str] = set()  # Unanswered, and unknown to the restarted monitor.

    def restore(
        self, alerts: Iterable[ReportedAlert], pending: Iterable[PendingAcknowledgement]
    ) -> None:
        for item in pending:
            self._add_pending(item)
        for reported in alerts:
            self.handle_alert(reported.alert, reported.instance_id)

    def handle_alert(self, alert: Alert, instance_id: str | None) -> None:
        self.orphan_ids.discard(alert.id)
        # A note is part of the patient's record, which a station does not store.
        self.reported[alert.id] = ReportedAlert(replace(alert, note=None), instance_id)
        if (pending := self.pending.get(alert.id)) and _is_covered(alert, pending):
            wait_seconds = round(max(pending.time - alert.soundings[-1].since, 0), 3)
            alert = alert.apply_acknowledgement(pending.time, wait_seconds, pending.by)
            alert = replace(alert, time=pending.time)
        else:
            self._remove_pending(alert.id)
        # Release 0.2 sends no priority, which a client reads as medium.
        if alert.priority is None and (priority := get_priority(alert)) != MEDIUM:
            alert = replace(alert, priority=priority)
        alert = self._promote_alert(alert)
        if alert != self.displayed.get(alert.id):
            self.displayed[alert.id] = alert
            self._publish(alert)
        if alert.state == CLEARED:
            del self.reported[alert.id], self.displayed[alert.id]

    def promote_waiting(self) -> None:
        """Promote what the monitor has not: it is lost, has forgotten the alert, or is of 0.2."""
        for alert in list(self.displayed.values()):
            if (promoted := self._promote_alert(alert)) != alert:
                self.displayed[alert.id] = promoted
                self._publish(promoted)

    def handle_episode_event(self, event: Event) -> None:
        if reported := self.reported.get(alert_id := event.id or ""):
            self.reported[alert_id] = replace(reported, alert=reported.alert.apply_episode(event))
            self.displayed[alert_id] = self.displayed[alert_id].apply_episode(event)
            self._publish(AlertRevision(self.displayed[alert_id]))

    def is_contradicted_by(self, snapshot: OpenAlerts) -> bool:
        """Whether `snapshot` lacks a sounding of distress that was reported as unanswered."""
        counts = {alert.id: len(alert.soundings) for alert in snapshot.alerts}
        alerts = (reported.alert for reported in self.reported.values())
        return any(a.is_waiting_distress and counts.get(a.id, 0) < len(a.soundings) for a in alerts)

    def remove_absent(self, open_ids: Collection[str], instance_id: str | None) -> None:
        """Clear what the monitor no longer lists, unless a restart may have made it forget."""
        for alert_id in self.reported.keys() - open_ids:
            has_restarted = self.reported[alert_id].instance_id != instance_id
            if has_restarted and self.displayed[alert_id].is_waiting_distress:
                self.orphan_ids.add(alert_id)
            else:
                self._clear(alert_id)
        for alert_id in self.pending.keys() - open_ids:
            self._remove_pending(alert_id)

    def clear_orphans(self) -> None:
        for alert_id in list(self.orphan_ids):
            self._clear(alert_id)

    def acknowledge(self, alert: Alert, request: Acknowledge) -> None:
        """Show the raised `alert` as acknowledged, until its monitor can be told."""
        reported, is_orphan = self.reported[alert.id], alert.id in self.orphan_ids
        pending = PendingAcknowledgement(
            id=alert.id,
            reminders=alert.reminders,
            time=round(max(self._clock.now() - request.age_seconds, 0), 3),
            by=request.by or STATION,
            sounding=len(alert.soundings),
            seen_seconds=alert.seconds,
        )
        self._add_pending(pending)
        self.handle_alert(reported.alert, reported.instance_id)
        if is_orphan:
            self._clear(alert.id)

    def create_request(self, alert_id: str) -> Acknowledge:
        """Return the request that delivers a pending acknowledgement now."""
        pending = self.pending[alert_id]
        return Acknowledge(
            id=alert_id,
            by=pending.by,
            sounding=pending.sounding,
            seen_seconds=pending.seen_seconds,
            age_seconds=round(self._clock.elapsed() - self._acknowledged_at[alert_id], 3),
        )

    def raise_unseen(self) -> None:
        """Sound each alert that outgrew its acknowledgement, as the monitor is lost again."""
        for alert_id, pending in list(self.pending.items()):
            if (reported := self.reported.get(alert_id)) and _has_grown(reported.alert, pending):
                self._remove_pending(alert_id)
                alert = replace(reported.alert, time=self._clock.now())
                self.handle_alert(alert, reported.instance_id)

    def _promote_alert(self, alert: Alert) -> Alert:
        """The wait counts from when this station first saw the sounding, so no clocks are mixed."""
        if alert.state != RAISED:
            self._raised_at.pop(alert.id, None)
            return alert
        number, now = len(alert.soundings), self._clock.elapsed()
        if self._raised_at.get(alert.id, (0, now))[0] != number:
            self._raised_at[alert.id] = number, now
        wait_seconds = now - self._raised_at[alert.id][1] - _PROMOTION_DELAY_SECONDS
        return promote_alert(alert, max(wait_seconds, 0)) or alert

    def _add_pending(self, pending: PendingAcknowledgement) -> None:
        self.pending[pending.id] = pending
        age_seconds = max(self._clock.now() - pending.time, 0)
        self._acknowledged_at[pending.id] = self._clock.elapsed() - age_seconds

    def _remove_pending(self, alert_id: str) -> None:
        if self.pending.pop(alert_id, None):
            del self._acknowledged_at[alert_id]

    def _clear(self, alert_id: str) -> None:
        alert = self.displayed[alert_id]
        ended = alert.ended or alert.last_heard or alert.since  # A lower bound.
        alert = replace(alert, state=CLEARED, time=self._clock.now(), reminder=False)
        self.handle_alert(replace(alert, ended=ended, missed=True), None)


def _is_covered(alert: Alert, pending: PendingAcknowledgement) -> bool:
    """Only a monitor that sends `waits` checks for recurrences when the request reaches it."""
    is_same_sounding = alert.state == RAISED and alert.reminders <= pending.reminders
    return is_same_sounding and (bool(alert.waits) or not _has_grown(alert, pending))


def _has_grown(alert: Alert, pending: PendingAcknowledgement) -> bool:
    """Whether enough was heard after `pending` that the cause may have recurred."""
    if alert.seconds is None or pending.seen_seconds is None:
        return False
    unseen_seconds = alert.seconds - pending.seen_seconds
    return unseen_seconds >= RECURRENCE_SECONDS.get(alert.cause or "", math.inf)
