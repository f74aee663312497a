"""The alert state machine of one bed: raised, acknowledged, ended and cleared."""

import math
import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from streamer.domain.causes import EPISODE_GAP_SECONDS, RECURRENCE_SECONDS
from streamer.domain.clock import Clock
from streamer.domain.episode_totals import EpisodeTotals
from streamer.domain.state import (
    AlertRevision,
    BedState,
    EpisodeState,
    OpenSounding,
    Output,
    Recurrence,
)
from streamer.errors import TonewatchError
from streamer.protocol.catalogue import format_reason
from streamer.protocol.faults import FAULTS, Severity
from streamer.protocol.messages import (
    ACKNOWLEDGED,
    CLEARED,
    DISTRESS,
    RAISED,
    TECHNICAL,
    Alert,
    AwaitedVerdict,
    Event,
    Problem,
    Sounding,
)
from streamer.protocol.priorities import compute_priority, get_priority, select_highest
from streamer.protocol.refusals import AlertNotOpen, Refusal
from streamer.protocol.requests import Acknowledge, AlertRequest, Verdict
from streamer.rules import Finding

MAX_OPEN_ALERTS = 500
UPDATE_INTERVAL_SECONDS = 15.0  # The minimum time between two `episode_grew` events.
_MAX_RECURRENCES = 100  # Kept for one open sounding.


def create_raised_alert(bed: str, alert_id: str, kind: str, cause: Problem, since: float) -> Alert:
    return Alert(
        id=alert_id,
        bed=bed,
        kind=kind,
        cause=cause.code,
        values=cause.values,
        reason=format_reason(cause.code, cause.values),
        state=RAISED,
        time=since,
        since=since,
    )


@dataclass
class _Episode:
    alert_id: str
    totals: EpisodeTotals
    quiet_seconds: float = 0.0  # Since its cause was last detected.
    reminder_timer: float = 0.0  # Seconds since it was last raised or acknowledged.
    update_timer: float | None = None  # Seconds since its `values` changed, while unpublished.


class AlertTracker:
    """Each cause has its own alert, so that one never masks another.

    A distress alert clears once it has ended and is acknowledged; a technical one once it ends.
    """

    def __init__(
        self,
        bed: str,
        clock: Clock,
        reminder_seconds: float = math.inf,
        id_prefix: str | None = None,
    ) -> None:
        self._bed, self._clock, self.reminder_seconds = bed, clock, reminder_seconds
        prefix = id_prefix or os.urandom(5).hex()
        self._ids = (f"{prefix}-{number}" for number in count(1))
        self.open: dict[str, Alert] = {}
        self.offset = 0.0  # The bed's position in its audio, in seconds.
        self.dirty_ids: set[str] = set()  # Alerts that changed without a message.
        self.awaiting_verdict: AwaitedVerdict | None = None
        self._raised_at: dict[str, float] = {}
        self._soundings: dict[str, OpenSounding] = {}  # By the id of each raised alert.
        self._episodes: dict[str, _Episode] = {}  # By cause.
        self._fault_alert_ids: dict[str, str] = {}  # By fault code.

    @property
    def ongoing_causes(self) -> Collection[str]:
        return self._episodes.keys()

    def rename(self, bed: str) -> None:
        self._bed = bed
        self.open = {alert.id: replace(alert, bed=bed) for alert in self.open.values()}

    def report_distress(
        self, finding: Finding, is_snoozed: bool = False, is_worse: bool = False
    ) -> list[Output]:
        """Start or extend the episode of `finding.cause`.

        An acknowledged alert never sounds again if `is_snoozed`, and always does if `is_worse`.
        """
        cause, now = finding.cause, self._clock.now()
        if not (episode := self._episodes.get(cause)):
            totals = EpisodeTotals()
            alert = self._create(DISTRESS, Problem(cause, totals.add_finding(finding, 0)))
            self._episodes[cause] = _Episode(alert.id, totals)
            return self._add(replace(alert, last_heard=now, seconds=totals.seconds))
        alert, interval = self.open[episode.alert_id], episode.quiet_seconds
        if (values := episode.totals.add_finding(finding, interval)) != alert.values:
            alert = replace(alert, values=values, reason=format_reason(cause, values))
            episode.update_timer = episode.update_timer or 0.0
        alert = self.open[alert.id] = replace(alert, last_heard=now, seconds=episode.totals.seconds)
        self.dirty_ids.add(alert.id)
        episode.quiet_seconds = 0
        is_reminder_due = episode.reminder_timer >= self.reminder_seconds
        is_recurrence = interval >= RECURRENCE_SECONDS[cause] or is_worse
        if is_snoozed or not (is_recurrence or is_reminder_due):
            return []
        if sounding := self._soundings.get(alert.id):
            recurrence = Recurrence(episode.totals.seconds, self._clock.elapsed())
            recurrences = (*sounding.recurrences, recurrence)[-_MAX_RECURRENCES:]
            self._soundings[alert.id] = replace(sounding, recurrences=recurrences)
            if not is_reminder_due:
                return []
        else:
            self._soundings[alert.id] = OpenSounding(alert.id, self._clock.elapsed())
        episode.reminder_timer = 0
        return self._raise_again(alert)

    def advance_time(self, seconds: float) -> list[Output]:
        outputs: list[Output] = []
        for cause, episode in list(self._episodes.items()):
            episode.quiet_seconds += seconds
            episode.reminder_timer += seconds
            if episode.quiet_seconds >= EPISODE_GAP_SECONDS:
                outputs += self._end_episode(self.open[self._episodes.pop(cause).alert_id])
            elif episode.update_timer is not None:
                episode.update_timer += seconds
                if episode.update_timer >= UPDATE_INTERVAL_SECONDS:
                    episode.update_timer = None
                    outputs.append(self._create_event("episode_grew", self.open[episode.alert_id]))
        return outputs

    def promote_waiting(self) -> list[Output]:
        """Publish each raised alert whose wait has earned it a higher priority."""
        outputs: list[Output] = []
        for sounding in self._soundings.values():
            alert = self.open[sounding.id]
            if promoted := promote_alert(alert, self._get_age(sounding.started_at)):
                outputs += self._update(promoted)
        return outputs

    def end_episodes(self) -> list[Output]:
        return self.advance_time(math.inf)

    def sync_faults(self, problems: Sequence[Problem]) -> list[Output]:
        """Keep exactly one technical alert for each of `problems` above `Severity.INFO`."""
        active = {p.code: p for p in problems if FAULTS[p.code].severity is not Severity.INFO}
        outputs: list[Output] = []
        for code in [code for code in self._fault_alert_ids if code not in active]:
            outputs += self._clear(self.open[self._fault_alert_ids.pop(code)])
        for code, problem in active.items():
            if code not in self._fault_alert_ids:
                alert = self._create(TECHNICAL, problem)
                self._fault_alert_ids[code] = alert.id
                is_critical = FAULTS[code].severity is Severity.CRITICAL
                outputs += self._add(replace(alert, deaf=is_critical))
            elif (alert := self.open[self._fault_alert_ids[code]]).values != problem.values:
                text = format_reason(code, problem.values)
                outputs += self._update(replace(alert, values=problem.values, reason=text))
        return outputs

    def raise_test_alert(self) -> list[Output]:
        return self._add(replace(self._create(TECHNICAL, Problem("test")), test=True))

    def report_incident(self, problem: Problem) -> list[Output]:
        """Raise the alert of a fault with `Persistence.UNTIL_ACKNOWLEDGED`."""
        alert = self._create(TECHNICAL, problem)
        return self._add(replace(alert, ended=alert.time, seconds=0.0, deaf=False))

    def acknowledge(self, request: Acknowledge) -> list[Output]:
        outputs: list[Output] = []
        for alert in select_answered_alerts(self.open.values(), request):
            outputs += self._acknowledge(alert, request)
        return outputs

    def acknowledge_cause(self, cause: str, by: str | None) -> list[Output]:
        outputs: list[Output] = []
        for alert in list(self.open.values()):
            if alert.state == RAISED and alert.cause == cause:
                outputs += self._acknowledge(alert, Acknowledge(id=alert.id, by=by))
        return outputs

    def record_verdict(self, request: Verdict, stored_alert: Alert | None = None) -> list[Output]:
        """A verdict also acknowledges. `stored_alert` is used if the alert is no longer open."""
        if not (alert := self.open.get(request.id or "", stored_alert)):
            message = f"this patient's record has no alert with the id {request.id!r}"
            raise Refusal("no_alert", message)
        if alert.kind != DISTRESS:
            raise TonewatchError("only a distress alert takes a verdict")
        alert = replace(alert, verdict=request.verdict, note=request.note, verdict_by=request.by)
        self._drop_awaited_verdict(alert.id)
        if alert.id not in self.open:
            return [replace(alert, state=CLEARED)]
        if select_answered_alerts([alert], request):
            return self._acknowledge(alert, Acknowledge(id=alert.id, by=request.by))
        return self._update(alert)

    def clear_all(self) -> list[Output]:
        outputs = self.end_episodes()
        self._fault_alert_ids.clear()
        self.awaiting_verdict = None
        for alert in list(self.open.values()):
            outputs += self._clear(alert)
        return outputs

    def save(self, state: BedState, now: float) -> list[Output]:
        """Return the dirty alerts, and `state` with the timers relative to the steady `now`."""
        revisions = [AlertRevision(self.open[alert_id]) for alert_id in self.dirty_ids]
        self.dirty_ids.clear()
        episodes = tuple(
            EpisodeState(e.alert_id, now - e.quiet_seconds, now - e.reminder_timer)
            for e in self._episodes.values()
        )
        state = replace(state, raised_at=dict(self._raised_at), episodes=episodes)
        state = replace(state, awaiting_verdict=self.awaiting_verdict)
        return [*revisions, replace(state, soundings=tuple(self._soundings.values()))]

    def restore(self, state: BedState, alerts: Iterable[Alert]) -> list[Output]:
        """Resume the alerts of the previous process, counting the downtime as silence."""
        now = self._clock.elapsed()
        is_continuous = self._clock.is_continuous_since(state.saved_at)
        episodes = {episode.id: episode for episode in state.episodes if is_continuous}
        soundings = {sounding.id: sounding for sounding in state.soundings}
        self.awaiting_verdict = state.awaiting_verdict
        outputs: list[Output] = []
        for alert in alerts:
            self.open[alert.id] = alert
            self._raised_at[alert.id] = state.raised_at.get(alert.id, now)
            if alert.state == RAISED:
                # Release 0.2 stored no `soundings`, and neither does a full disk.
                offset_seconds = max(alert.soundings[-1].since - alert.since, 0)
                estimated = OpenSounding(
                    alert.id, min(self._raised_at[alert.id] + offset_seconds, now)
                )
                self._soundings[alert.id] = soundings.get(alert.id, estimated)
            if _has_ended(alert):
                continue
            if alert.cause in FAULTS:
                self._fault_alert_ids[alert.cause] = alert.id
            elif alert.kind != DISTRESS:
                outputs += self._clear(alert)
            elif alert.cause in RECURRENCE_SECONDS and (saved := episodes.get(alert.id)):
                timers = max(now - saved.heard_at, 0), max(now - saved.told_at, 0)
                totals = EpisodeTotals(alert.values, alert.seconds or 0)
                self._episodes[alert.cause] = _Episode(alert.id, totals, *timers)
            else:
                outputs += self._end_episode(alert)
        return outputs + self.advance_time(0)

    def _create(self, kind: str, cause: Problem) -> Alert:
        alert = create_raised_alert(self._bed, next(self._ids), kind, cause, self._clock.now())
        return replace(alert, offset=self.offset, waits=alert.soundings)

    def _add(self, alert: Alert) -> list[Output]:
        """At the limit, evict the oldest test alert, or else the oldest alert that has ended."""
        outputs: list[Output] = []
        if len(self.open) >= MAX_OPEN_ALERTS:
            ended = filter(_has_ended, self.open.values())
            outputs += self._clear(min(ended, key=lambda other: not other.test))
        now = self._raised_at[alert.id] = self._clock.elapsed()
        self._soundings[alert.id] = OpenSounding(alert.id, now)
        return outputs + self._update(replace(alert, priority=compute_priority(alert)))

    def _update(self, alert: Alert) -> list[Output]:
        self.open[alert.id] = alert
        self.dirty_ids.discard(alert.id)
        return [alert]

    def _raise_again(self, alert: Alert) -> list[Output]:
        """Publish a reminder. If `alert` was acknowledged, that starts its entry of `waits`."""
        waits = alert.soundings
        self._drop_awaited_verdict(alert.id)
        if alert.state != RAISED:
            age_seconds = self._get_age(self._soundings[alert.id].started_at)
            waits = *waits, Sounding(since=round(self._clock.now() - age_seconds, 3))
            alert = replace(alert, priority=compute_priority(alert, age_seconds))
        alert = replace(self._transition(alert, RAISED), waits=waits)
        return self._update(replace(alert, reminder=True, reminders=alert.reminders + 1))

    def _acknowledge(self, alert: Alert, request: Acknowledge) -> list[Output]:
        """Answer the open sounding. A recurrence that the carer had not seen starts the next."""
        sounding = self._soundings.pop(alert.id)
        open_seconds = self._get_age(sounding.started_at)
        age_seconds = min(request.age_seconds, open_seconds)
        time = round(self._clock.now() - age_seconds, 3)
        wait_seconds = round(open_seconds - age_seconds, 3)
        alert = alert.apply_acknowledgement(time, wait_seconds, request.by)
        if alert.kind == DISTRESS and not alert.verdict:
            self.awaiting_verdict = AwaitedVerdict(
                id=alert.id,
                cause=alert.cause or "",
                since=alert.since,
                sounding=len(alert.soundings),
                acknowledged=time,
                wait_seconds=wait_seconds,
                by=request.by,
            )
        alert = self._transition(alert, ACKNOWLEDGED)
        outputs = self._update(alert)
        if (episode := self._episodes.get(alert.cause or "")) and episode.alert_id == alert.id:
            episode.reminder_timer = age_seconds
        seen_seconds = math.inf if request.seen_seconds is None else request.seen_seconds
        if unseen := tuple(
            item
            for item in sounding.recurrences
            if item.seconds > seen_seconds or self._get_age(item.heard_at) < age_seconds
        ):
            self._soundings[alert.id] = OpenSounding(alert.id, unseen[0].heard_at, unseen[1:])
            return outputs + self._raise_again(alert)
        return outputs + self._clear(alert) if _has_ended(alert) else outputs

    def _drop_awaited_verdict(self, alert_id: str) -> None:
        if self.awaiting_verdict and self.awaiting_verdict.id == alert_id:
            self.awaiting_verdict = None

    def _end_episode(self, alert: Alert) -> list[Output]:
        event = self._create_event("episode_ended", alert)
        alert = self.open[alert.id] = alert.apply_episode(event)
        cleared = self._clear(alert) if alert.state == ACKNOWLEDGED else []
        return [event, AlertRevision(alert), *cleared]

    def _clear(self, alert: Alert) -> list[Output]:
        if sounding := self._soundings.pop(alert.id, None):
            *earlier, latest = alert.soundings
            latest = replace(latest, seconds=self._get_age(sounding.started_at))
            alert = replace(alert, waits=(*earlier, latest))
        alert = self._transition(alert, CLEARED)
        if alert.ended is None:
            alert = replace(
                alert, ended=alert.time, seconds=self._get_age(self._raised_at[alert.id])
            )
        del self.open[alert.id], self._raised_at[alert.id]
        self.dirty_ids.discard(alert.id)
        return [alert]

    def _create_event(self, name: str, alert: Alert) -> Event:
        return Event(
            bed=self._bed,
            event=name,
            time=self._clock.now(),
            id=alert.id,
            last_heard=alert.last_heard or alert.since,
            seconds=alert.seconds,
            cause=alert.cause,
            values=alert.values,
            reason=alert.reason,
        )

    def _get_age(self, started_at: float) -> float:
        return round(max(self._clock.elapsed() - started_at, 0), 3)

    def _transition(self, alert: Alert, state: str) -> Alert:
        now = self._clock.now()
        return replace(alert, state=state, time=now, offset=self.offset, reminder=False)


def select_answered_alerts(open_alerts: Iterable[Alert], request: AlertRequest) -> list[Alert]:
    """Return the alerts whose open sounding `request` answers. Without an `id`, that is all."""
    selected = [alert for alert in open_alerts if request.id in (None, alert.id)]
    if request.id is not None and not selected:
        raise AlertNotOpen(request.id)
    raised = (alert for alert in selected if alert.state == RAISED)
    return [alert for alert in raised if request.names_latest_sounding(alert)]


def promote_alert(alert: Alert, wait_seconds: float) -> Alert | None:
    """Return the raised `alert` as a reminder with a higher priority, if one is due."""
    current = get_priority(alert)
    priority = select_highest(current, compute_priority(alert, wait_seconds))
    return None if priority == current else replace(alert, priority=priority, reminder=True)


def _has_ended(alert: Alert) -> bool:
    return alert.ended is not None or alert.test
