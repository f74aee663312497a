"""One bed: its health, modes, learnt voice and rules, and the alerts that result from them.

Live audio and recordings use the same class. It is not thread-safe. Every method that changes it
returns the resulting outputs, which the caller must store and publish.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from datetime import date

from streamer.analysis import Estimate, Model
from streamer.config.settings import BedSettings
from streamer.domain.alerts import AlertTracker
from streamer.domain.clock import AudioTimer, Clock
from streamer.domain.health import BedHealth
from streamer.domain.learning import VoiceLearner
from streamer.domain.modes import MODES, PAUSED, VISITORS, ModeTimers
from streamer.domain.schedule import SCHEDULE, VisitSchedule, describe_monitoring
from streamer.domain.snoozes import SnoozeTracker
from streamer.domain.state import BedState, Output
from streamer.domain.suppressed import SuppressedEpisodes
from streamer.protocol.catalogue import describe_problems
from streamer.protocol.details import UNKNOWN
from streamer.protocol.messages import (
    BACKGROUND_KINDS,
    NO_VALUES,
    OFF_HOURS,
    Alert,
    Consent,
    EstimateMessage,
    Event,
    Heard,
    HeldBack,
    LastHeard,
    MonitoringSchedule,
    Problem,
    Status,
    Values,
)
from streamer.protocol.refusals import Refusal
from streamer.protocol.requests import (
    MAX_MISSED_DAYS,
    MAX_MODE_SECONDS,
    MissedEvent,
    SetConsent,
    Snooze,
)
from streamer.protocol.times import format_timestamp
from streamer.protocol.tone import get_tone
from streamer.rules import Bout, Detector, Finding

RULE_RESET_SECONDS = 10  # The rules are reset after this long without an estimate.
_MAX_CLIENT_CLOCK_SKEW_SECONDS = 300


class Bed:
    def __init__(
        self,
        state: BedState,
        settings: BedSettings,
        model: Model,
        clock: Clock,
        id_prefix: str | None = None,
    ) -> None:
        """If `state` comes from an earlier process, call `restore` next."""
        self.name, self.source, self.is_primary = state.bed, state.source, state.is_primary
        self.gated_camera = state.gated_camera
        self._settings, self._clock, self._decision = settings, clock, model.decision
        self.alerts = AlertTracker(self.name, clock, settings.reminder_seconds, id_prefix)
        self.health = BedHealth(settings.dead_input_seconds)
        self._voice = VoiceLearner(model, state.voice)
        self._modes, self._schedule = ModeTimers(clock), VisitSchedule(state.scheduled)
        self._audio_timer, self._suppressed = AudioTimer(clock), SuppressedEpisodes()
        self._last_heard, self._cough_count = state.last_heard, state.coughs
        self._snoozes = SnoozeTracker(clock, state.peaks)
        self._snoozed_episodes = SuppressedEpisodes(is_snoozed=True)
        self._consent, self._sender, self._held_back = state.consent, state.sender, state.held_back
        self._monitoring: MonitoringSchedule | None = None
        self._monitoring_minute: int | None = None  # The wall-clock minute of `_monitoring`.
        self._reset_rules()
        self._last_estimate: EstimateMessage | None = None  # None once the rules are flushed.
        self._sequence_number = 0
        self._status: Status | None = None
        self._has_input = False  # No status is sent until the input delivers audio or fails.
        self.has_new_input = False  # The old input's signal faults last until this one delivers.

    @property
    def is_paused(self) -> bool:
        """Whether inference is stopped, by a privacy pause or by the monitoring hours."""
        return PAUSED in self._modes or self._is_off_hours

    @property
    def _is_off_hours(self) -> bool:
        return bool(self._monitoring and self._monitoring.resumes)

    @property
    def _ongoing_causes(self) -> set[str]:
        """A snoozed episode counts, so that the rules judge each sound as without the snooze."""
        return {*self.alerts.ongoing_causes, *self._snoozed_episodes.ongoing_causes}

    def restore(
        self, state: BedState, open_alerts: Sequence[Alert], server_faults: Iterable[Problem]
    ) -> list[Output]:
        """Resume stored alerts and modes. `server_faults` are those that are active now."""
        outputs = self.alerts.restore(state, open_alerts)
        self.health.restore(open_alerts)
        for problem in server_faults:
            self.health.set_fault(problem.code, problem.values)
        # If the downtime is unknown, resuming a mode could extend it beyond what was requested.
        is_continuous = self._clock.is_continuous_since(state.saved_at)
        for mode, ends_at in state.mode_ends_at.items():
            remaining_seconds = ends_at - self._clock.elapsed() if is_continuous else 0
            if mode in MODES:
                self._modes.start(mode, min(remaining_seconds, MAX_MODE_SECONDS))
        self._snoozes.restore(state)
        return outputs + self._apply_monitoring_hours() + self._end_expired_modes()

    def save(self) -> list[Output]:
        """Return what `restore` needs after a restart."""
        state = BedState(
            bed=self.name,
            source=self.source,
            is_primary=self.is_primary,
            gated_camera=self.gated_camera,
            sender=self._sender,
            saved_at=self._clock.elapsed(),
            mode_ends_at=dict(self._modes.ends_at),
            voice=self._voice.learnt,
            scheduled=self._schedule.last_visit,
            last_heard=self._last_heard,
            coughs=self._cough_count,
            consent=self._consent,
            snoozes=self._snoozes.states,
            peaks=self._snoozes.peaks,
            held_back=self._held_back,
        )
        return self.alerts.save(state, self._audio_timer.counted_until)

    def configure(self, settings: BedSettings) -> list[Output]:
        """Apply `settings`, keeping the alerts, modes, learnt voice and room levels."""
        previous, self._settings = self._settings, settings
        self.alerts.reminder_seconds = settings.reminder_seconds
        self.health.set_dead_input_timeout(settings.dead_input_seconds)
        outputs: list[Output] = []
        if settings.sensitivity != previous.sensitivity:
            outputs += self.flush()
            self._rules.set_sensitivity(settings.sensitivity)
            outputs += self.update_status()
        self._monitoring_minute = None
        return outputs + self._apply_monitoring_hours() + self._apply_schedule()

    def rename(self, name: str) -> None:
        """The next `update_status` sends a status under the new name."""
        self.name, self._status = name, None
        self.alerts.rename(name)
        for code in "broker_refuses", "name_clash":  # These were faults of the old name.
            self.health.set_fault(code, None)

    def process_estimate(self, estimate: Estimate) -> list[Output]:
        if self.is_paused:
            return self.check_signal(estimate)
        outputs: list[Output] = []
        self.alerts.offset = estimate.offset
        interval_seconds, uncounted_seconds = self._audio_timer.advance_to(estimate.offset)
        if interval_seconds > RULE_RESET_SECONDS:
            outputs += self.flush()
            self._reset_rules()
        was_learning = self._voice.is_learning
        estimate = self._voice.process_estimate(estimate)
        if self.health.check_signal(estimate) or was_learning or not self._has_input:
            self._has_input = True
            outputs += self.update_status()
        message = self._last_estimate = self._create_estimate_message(estimate)
        self._sequence_number += 1
        outputs += [message, *self._advance_time(uncounted_seconds)]
        self._snoozes.add_estimate(estimate)
        is_suppressing = VISITORS in self._modes
        for result in self._rules.process_estimate(estimate, self._ongoing_causes, is_suppressing):
            outputs += self._handle_rule_result(result, message)
        return outputs + self._update_stale_status()

    def check_signal(self, estimate: Estimate) -> list[Output]:
        """Use `estimate` only to detect input faults and, outside the hours, a smoke alarm."""
        outputs = self.update_status() if self.health.check_signal(estimate) else []
        if self._is_off_hours and PAUSED not in self._modes and self._settings.alert_smoke_alarm:
            self.alerts.offset = estimate.offset
            for finding in self._rules.detect_smoke_alarm(estimate):
                outputs += self.alerts.report_distress(finding)
        return outputs

    def flush(self, may_alert: bool = True) -> list[Output]:
        """Finish the last sound and the open bouts, because no audio follows for now."""
        outputs: list[Output] = []
        if message := self._last_estimate:
            self._last_estimate = None
            for result in self._rules.flush(self._ongoing_causes):
                if may_alert or isinstance(result, Bout):
                    outputs += self._handle_rule_result(result, message)
        return outputs + self._suppressed.flush(self.name) + self._snoozed_episodes.flush(self.name)

    def tick(self, stream_seconds: float | None = None) -> list[Output]:
        """Run the timers. `stream_seconds` is the length of the current stream, if there is one."""
        elapsed = self._clock.elapsed()
        outputs = self._end_expired_modes() + self._apply_monitoring_hours()
        outputs += self._apply_schedule() + self.alerts.promote_waiting()
        if idle_seconds := self._audio_timer.consume_idle_seconds():
            outputs += self._advance_time(idle_seconds)
            if self._audio_timer.seconds_since_audio >= RULE_RESET_SECONDS:
                outputs += self.flush()
        changes = [
            self.health.tick(elapsed, stream_seconds),
            self._voice.check_timeout(elapsed),
            self._modes.correct_end_times(),
            self._snoozes.timers.correct_end_times(),
        ]
        return outputs + (self.update_status() if any(changes) else self._update_stale_status())

    def report_audio_received(self) -> list[Output]:
        if self._has_input and not self.has_new_input and not self.health.active:
            return []
        changes = [self.health.set_source_fault(None), self.health.set_fault("ended", None)]
        if self.has_new_input:
            self.has_new_input = False
            changes.append(self.health.reset_signal())
        had_input, self._has_input = self._has_input, True
        return self.update_status() if any(changes) or not had_input else []

    def set_sender(self, kind: str | None) -> list[Output]:
        self._sender = kind
        return self.update_status()

    def report_input_failure(
        self, code: str, detail: str, detail_code: str = UNKNOWN
    ) -> list[Output]:
        values = {"detail": detail, "detail_code": detail_code}
        return self.update_status() if self.health.set_source_fault(code, values) else []

    def report_input_end(self, detail: str, detail_code: str = UNKNOWN) -> list[Output]:
        outputs = self.flush()
        if self.health.end_input({"detail": detail, "detail_code": detail_code}):
            self._has_input = True
            outputs += self.update_status()
        return outputs

    def report_gap(self, seconds: float) -> list[Output]:
        event = replace(self._create_event("gap"), seconds=round(seconds, 2))
        self.health.add_gap(seconds, self._clock.elapsed())
        return [event, *self.update_status()]

    def report_missed_event(self, request: MissedEvent) -> list[Output]:
        event = replace(self._create_event("missed_event"), id=request.id, by=request.by)
        if request.remove:
            return [replace(event, event="missed_event_removed")]
        now, time = event.time, event.time if request.time is None else request.time
        if not -_MAX_CLIENT_CLOCK_SKEW_SECONDS <= now - time <= MAX_MISSED_DAYS * 86_400:
            raise Refusal(
                "missed_time",
                f"a missed event must be from the last {MAX_MISSED_DAYS} days;"
                f" the monitor's clock says {format_timestamp(now)}",
                days=str(MAX_MISSED_DAYS),
            )
        return [replace(event, time=min(time, now), note=request.note)]

    def set_fault(self, code: str, values: Values | None) -> list[Output]:
        return self.update_status() if self.health.set_fault(code, values) else []

    def set_mode(self, mode: str, seconds: float, by: str | None = None) -> list[Output]:
        """Start a pause or a visit, or end it if `seconds` is 0."""
        if mode == VISITORS:
            self._schedule.override()
        return self._set_mode(mode, seconds, by)

    def end_modes(self, by: str | None = None) -> list[Output]:
        return [output for mode in MODES for output in self.set_mode(mode, 0, by)]

    def snooze_cause(self, request: Snooze) -> list[Output]:
        """Acknowledge and snooze `request.cause`, or end its snooze if `request.seconds` is 0."""
        cause, seconds, by = request.cause, request.seconds, request.by
        if not seconds:
            return self._end_snooze(cause, by)
        seen = self.alerts.open.get(request.id or "")
        if seen and not request.names_latest_sounding(seen):
            raise Refusal("sounded_again")  # Perhaps louder, and the carer must see that.
        if self._snoozes.is_duplicate(cause, seconds, by):
            return self.alerts.acknowledge_cause(cause, by)
        self._snoozes.start(cause, seconds, by)
        event = replace(self._create_event("snoozed"), cause=cause, seconds=seconds, by=by)
        return [*self.alerts.acknowledge_cause(cause, by), event, *self.update_status()]

    def set_consent(self, request: SetConsent) -> list[Output]:
        tomorrow = date.fromtimestamp(self._clock.now() + 86_400)  # The carer's zone may be ahead.
        is_future = request.given_on and date.fromisoformat(request.given_on) > tomorrow
        if is_future and self._clock.is_wall_time_set:
            raise Refusal("consent_date")
        consent = Consent(
            reference=request.reference, given_by=request.given_by, given_on=request.given_on
        )
        self._consent = None if consent == Consent() else replace(consent, recorded_by=request.by)
        return self.update_status()

    def start_learning(self) -> list[Output]:
        if self.is_paused:
            raise Refusal(OFF_HOURS if self._is_off_hours else "paused")
        self._voice.start(self._clock.elapsed())
        return self.update_status()

    def cancel_learning(self) -> list[Output]:
        self._voice.cancel()
        return self.update_status()

    def forget_voice(self) -> list[Output]:
        self._voice.reset()
        return self.update_status()

    def start_new_patient(self, erase: bool) -> list[Output]:
        """Reset all patient state. Faults that are still active get new alerts."""
        outputs = self.flush(may_alert=False)
        self._voice.reset()
        outputs += self.end_modes()
        for snooze in self._snoozes.states:
            outputs += self._end_snooze(snooze.cause)
        self._snoozes, self._consent = SnoozeTracker(self._clock), None
        self._reset_rules()
        self._last_heard, self._cough_count, self._status = None, 0, None
        outputs += self.alerts.clear_all()
        outputs.append(replace(self._create_event("new_patient"), erase=erase))
        return outputs + self.update_status()

    def remove(self, erase: bool) -> list[Output]:
        outputs = self.flush(may_alert=False) + self.alerts.clear_all()
        return [*outputs, replace(self._create_event("removed"), erase=erase or None)]

    def update_status(self) -> list[Output]:
        """Return the status if it has changed, and synchronise the technical alerts with it."""
        problems, self._held_back = self.health.problems, self._find_held_back()
        outputs: list[Output] = []
        is_known = self._has_input or self._status or self.health.is_critical
        if is_known or self._modes.ends_at or self._is_off_hours:
            status = Status(
                bed=self.name,
                time=0,
                state=self._get_state(),
                reason=describe_problems(problems),
                problems=problems,
                source=self.source,
                sender=self._sender if self.source == "network" else None,
                gap_seconds=round(self.health.gap_seconds, 2),
                paused_until=self._modes.end_times.get(PAUSED),
                visitors_until=self._modes.end_times.get(VISITORS),
                sensitivity=self._settings.sensitivity,
                voice=self._voice.status,
                last_heard=self._last_heard,
                coughs=self._cough_count,
                snoozes=self._snoozes.active,
                monitoring=self._monitoring,
                consent=self._consent,
                held_back=self._held_back,
                awaiting_verdict=self.alerts.awaiting_verdict,
            )
            if status != self._status:
                self._status = status
                outputs.append(replace(status, time=self._clock.now()))
        return outputs + self.alerts.sync_faults(problems)

    def _update_stale_status(self) -> list[Output]:
        """Compare only the fields that the rules change, because it runs on every hop."""
        is_stale = self._status and (
            self._status.held_back != self._find_held_back()
            or self._status.awaiting_verdict != self.alerts.awaiting_verdict
        )
        return self.update_status() if is_stale else []

    def _find_held_back(self) -> HeldBack | None:
        """An episode that has ended is kept until its visit or snooze ends."""
        if ongoing := self._suppressed.latest or self._snoozed_episodes.latest:
            return ongoing
        if not (last := self._held_back):
            return None
        is_mode_active = last.cause in self._snoozes if last.snoozed else VISITORS in self._modes
        return replace(last, ongoing=False) if is_mode_active else None

    def _set_mode(self, mode: str, seconds: float, by: str | None) -> list[Output]:
        outputs: list[Output] = []
        if seconds > 0:
            if mode == PAUSED:
                outputs += self._stop_listening(may_alert=False)
            self._modes.start(mode, seconds)
        elif mode in self._modes:
            self._modes.end(mode)
            outputs += self._suppressed.flush(self.name)
        else:
            return []
        outputs.append(replace(self._create_event(mode), seconds=round(seconds, 1), by=by))
        return outputs + self.update_status()

    def _stop_listening(self, may_alert: bool) -> list[Output]:
        outputs = self.flush(may_alert)
        self._reset_rules()
        if self._voice.is_learning:
            self._voice.cancel()
        return outputs

    def _apply_monitoring_hours(self) -> list[Output]:
        """Hours begin and end on whole minutes, so they are evaluated once in each."""
        now = self._clock.get_wall_time()
        if self._monitoring_minute == (minute := int(now // 60)):
            return []
        previous, was_off_hours = self._monitoring, self._is_off_hours
        self._monitoring_minute = minute
        self._monitoring = describe_monitoring(self._settings.monitoring_hours, self._clock)
        outputs: list[Output] = []
        if self._is_off_hours != was_off_hours:
            resumes = self._monitoring.resumes if self._monitoring else None
            outputs += self._stop_listening(may_alert=True) if resumes else []
            seconds = round(resumes - now, 1) if resumes else 0
            outputs.append(replace(self._create_event(OFF_HOURS), seconds=seconds, by=SCHEDULE))
        return outputs + self.update_status() if self._monitoring != previous else outputs

    def _end_snooze(
        self, cause: str, by: str | None = None, ended_by: str | None = None
    ) -> list[Output]:
        if cause not in self._snoozes:
            return []
        self._snoozes.end(cause)
        values = {"ended_by": ended_by} if ended_by else NO_VALUES
        event = replace(self._create_event("snoozed"), cause=cause, seconds=0, by=by, values=values)
        return [*self._snoozed_episodes.end_episode(cause, self.name), event, *self.update_status()]

    def _apply_schedule(self) -> list[Output]:
        if not (self._settings.visitors_hours or self._schedule.last_visit):
            return []
        hours = self._settings.visitors_hours if self._clock.is_wall_time_set else ()
        until = self._modes.end_times.get(VISITORS)
        seconds = self._schedule.update_visit(hours, self._clock.get_wall_time(), until)
        return [] if seconds is None else self._set_mode(VISITORS, seconds, SCHEDULE)

    def _end_expired_modes(self) -> list[Output]:
        outputs: list[Output] = []
        for mode in self._modes.get_expired():
            outputs += self.set_mode(mode, 0)
        for cause in self._snoozes.timers.get_expired():
            outputs += self._end_snooze(cause)
        return outputs

    def _advance_time(self, seconds: float) -> list[Output]:
        outputs = self.alerts.advance_time(seconds)
        for episodes in self._suppressed, self._snoozed_episodes:
            outputs += episodes.advance_time(seconds, self.name)
        return outputs

    def _handle_rule_result(self, result: Finding | Bout, message: EstimateMessage) -> list[Output]:
        if isinstance(result, Bout):
            start_time = round(message.time - message.offset + result.offset, 3)
            return self._report_bout(result, start_time)
        time = self._clock.get_wall_time() if self._clock.is_wall_time_set else None
        if not self._settings.is_alert_enabled(result.cause, time):
            return []
        if result.held:
            self._suppressed.add_finding(result, message.time)
            return []
        return self._report_distress(result, message.time)

    def _report_distress(self, finding: Finding, time: float) -> list[Output]:
        cause = finding.cause
        is_new_episode = cause not in self._ongoing_causes and cause not in self._snoozes
        if ended_by := self._snoozes.add_finding(finding, is_new_episode):
            outputs = self._end_snooze(cause, ended_by=ended_by)
            return outputs + self.alerts.report_distress(finding, is_worse=True)
        if cause in self._snoozes and cause not in self.alerts.ongoing_causes:
            self._snoozed_episodes.add_finding(finding, time)
            return []
        return self.alerts.report_distress(finding, is_snoozed=cause in self._snoozes)

    def _report_bout(self, bout: Bout, start_time: float) -> list[Output]:
        if bout.what not in BACKGROUND_KINDS:
            self._cough_count += bout.count if bout.what == "cough" else 0
            self._last_heard = LastHeard(bout.what, round(start_time + bout.seconds, 3))
        return [Heard(bed=self.name, time=start_time, **asdict(bout)), *self.update_status()]

    def _get_state(self) -> str:
        if self.health.is_critical:
            return "fault"
        if self.is_paused:
            return PAUSED if PAUSED in self._modes else OFF_HOURS
        return "ended" if "ended" in self.health else "listening"

    def _reset_rules(self) -> None:
        self._rules = Detector(self._decision, self._settings.sensitivity, self._snoozes)
        self._snoozes.clear_estimates()

    def _create_event(self, name: str) -> Event:
        return Event(bed=self.name, event=name, time=self._clock.now())

    def _create_estimate_message(self, estimate: Estimate) -> EstimateMessage:
        return EstimateMessage(
            bed=self.name,
            seq=self._sequence_number,
            time=self._clock.now(),
            offset=estimate.offset,
            sound=estimate.sound,
            emotion=estimate.emotion,
            confidence=estimate.confidence,
            distress=estimate.distress,
            level_db=estimate.level_db,
            probabilities=estimate.probabilities,
            tone=get_tone(estimate.sound, estimate.emotion, estimate.distress),
        )
