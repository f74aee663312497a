"""Drives a real bed and a real SQLite file through random steps, beside a reference model.

The model tracks only true time, and ignores restarts, the date and the disk. Agreement with it
therefore shows that those had no effect. The rules have their own tests, so here a stub detects
each cause in its first hop, which lets the model be exact. For the same reason, only loudness ends
a snooze here.
"""

import math
import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from streamer.domain.state import Intensity
from streamer.protocol.catalogue import format_duration
from streamer.protocol.messages import Alert
from streamer.rules import Finding
from streamer.storage.reader import list_records
from tests.support.estimates import HOP_SECONDS, MOAN, SAD, SCREAM
from tests.support.simulated import DAY, FakeSystemClocks, SimulatedMonitor, parse_log_rows

SOUNDS = {"speech": SAD, "crying": MOAN, "scream": SCREAM, None: {}}
RECURRENCE_SECONDS = {"speech": 20, "crying": 20, "scream": 1}
# Every step is a whole number of hops, and no threshold is, so none is ever met exactly.
REMINDER_SECONDS, GAP_SECONDS = 121, 60
LATE_SECONDS = 2.5  # Without audio, an episode's end may be noticed this much later.
USUAL_DB, LOUDER_STEP_DB = -90, 7
MINUTES_PER_DAY = 24 * 60
UNMODELLED_CAUSES = ("storage", "flapping")
HOPS = st.sampled_from([1, 4, 10, 30, 70, 150, 200])


class ImmediateRules:
    def __init__(self, *settings):
        pass

    def process_estimate(self, estimate, ongoing, is_visitors_mode):
        if estimate.sound == "none":
            return []
        cause = (
            "speech" if estimate.sound == "speech" else "scream" if estimate.scream else "crying"
        )
        return [Finding(cause, 1, HOP_SECONDS, estimate.level_db, 20, held=is_visitors_mode)]

    def detect_smoke_alarm(self, estimate):
        return []

    def flush(self, ongoing):
        return []


@dataclass
class ExpectedAlert:
    cause: str
    raised_at: float
    detected_at: float
    notified_at: float
    is_raised: bool = True
    has_ended: bool = False
    wait_seconds: float | None = None
    reminders: int = 0


class ReferenceModel:
    def __init__(self, start_time):
        self.now, self.alerts, self.modes, self.snoozes = 0.0, [], {}, {}
        self.start_time, self.clock_error = start_time, 0
        self.monitored_minutes, self.is_off_hours = range(MINUTES_PER_DAY), False

    def get_minute_of_day(self):
        local = time.localtime(self.start_time + self.now + self.clock_error)
        return 60 * local.tm_hour + local.tm_min

    def find_ongoing(self, cause):
        return next((a for a in self.alerts if a.cause == cause and not a.has_ended), None)

    def advance_time(self, seconds):
        self.now += seconds
        self.modes = {mode: end for mode, end in self.modes.items() if end > self.now}
        self.snoozes = {cause: end for cause, end in self.snoozes.items() if end > self.now}
        minute, monitored = self.get_minute_of_day(), self.monitored_minutes
        self.is_off_hours = (minute - monitored.start) % MINUTES_PER_DAY >= len(monitored)
        for alert in self.alerts:
            alert.has_ended |= (
                alert.cause in RECURRENCE_SECONDS and self.now - alert.detected_at >= GAP_SECONDS
            )

    def add_hop(self, cause, is_louder=False):
        # A mode, a snooze or an hour that ends within a hop ends after it.
        is_suppressed, is_snoozed = self.modes or self.is_off_hours, cause in self.snoozes
        self.advance_time(HOP_SECONDS)
        if fault := self.find_ongoing("source"):
            fault.detected_at, fault.has_ended, fault.is_raised = self.now, True, False
        if cause is None or is_suppressed:
            return
        if ends_snooze := is_snoozed and is_louder:
            self.snoozes.pop(cause, None)
            is_snoozed = False
        if not (alert := self.find_ongoing(cause)):
            if not is_snoozed:
                self.raise_alert(cause)
            return
        has_recurred = (
            not alert.is_raised and self.now - alert.detected_at >= RECURRENCE_SECONDS[cause]
        )
        is_due = has_recurred or ends_snooze or self.now - alert.notified_at >= REMINDER_SECONDS
        if is_due and not is_snoozed:
            alert.is_raised, alert.notified_at, alert.reminders = (
                True,
                self.now,
                alert.reminders + 1,
            )
        alert.detected_at = self.now

    def raise_alert(self, cause):
        self.alerts.append(ExpectedAlert(cause, self.now, self.now, self.now))

    def acknowledge(self, alert):
        alert.is_raised, alert.notified_at = False, self.now
        alert.wait_seconds = (
            self.now - alert.raised_at if alert.wait_seconds is None else alert.wait_seconds
        )

    def may_be_late(self, alert):
        return 0 <= self.now - alert.detected_at - GAP_SECONDS <= LATE_SECONDS + HOP_SECONDS


class BedStateMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.patches = [
            mock.patch("streamer.domain.bed.Detector", ImmediateRules),
            mock.patch("streamer.domain.snoozes._MARGIN", Intensity(6, math.inf, math.inf)),
        ]
        for patch in self.patches:
            patch.start()
        clocks = FakeSystemClocks()
        clocks.true_time += 0.05  # No hop ends on a whole minute.
        self.directory = Path(tempfile.mkdtemp())
        self.monitor = SimulatedMonitor(
            self.directory, system_clocks=clocks, reminder_seconds=REMINDER_SECONDS
        )
        self.reference, self.loudest_db = ReferenceModel(clocks.true_time), USUAL_DB
        self.ids = []  # Of the present patient's alerts, as clients were told of them.
        self.erased_ids, self.kept_ids = [], []
        self.feed_audio(None, 1)

    def teardown(self):
        for patch in self.patches:
            patch.stop()
        self.monitor.database.close()
        shutil.rmtree(self.directory)

    @rule(cause=st.sampled_from(list(SOUNDS)), hop_count=HOPS)
    def feed_audio(self, cause, hop_count):
        self.monitor.feed_audio(hop_count * HOP_SECONDS, **SOUNDS[cause] | {"level_db": USUAL_DB})
        for _ in range(hop_count):
            self.reference.add_hop(cause)

    @rule(
        cause=st.sampled_from(list(RECURRENCE_SECONDS)),
        quiet_hops=HOPS,
        acknowledges=st.sampled_from([True, False]),
        interruption=st.sampled_from(["kill", "stop", "nothing"]),
    )
    def feed_distress_twice(self, cause, quiet_hops, acknowledges, interruption):
        """The most important sequence of steps, which random choice would rarely produce."""
        for is_first in True, False:
            self.feed_audio(cause, 10)
            self.check_raised_alerts()
            if acknowledges and any(alert.is_raised for alert in self.reference.alerts):
                self.acknowledge(-1)
            if is_first:
                self.feed_audio(None, quiet_hops)
                if interruption != "nothing" and not self.monitor.database.full:
                    self.restart(interruption == "kill", False, 10)

    @rule(hop_count=HOPS)
    def fail_input(self, hop_count):
        if not self.reference.find_ongoing("source"):
            self.reference.raise_alert("source")
        self.monitor.fail_input(0)
        self.advance_time(10 + hop_count)

    def advance_time(self, hop_count):
        self.monitor.advance_time(hop_count * HOP_SECONDS, step=HOP_SECONDS)
        self.reference.advance_time(hop_count * HOP_SECONDS)

    @precondition(lambda self: any(alert.is_raised for alert in self.reference.alerts))
    @rule(choice=st.integers(0, 9))
    def acknowledge(self, choice):
        raised_indexes = [n for n, alert in enumerate(self.reference.alerts) if alert.is_raised]
        index = raised_indexes[choice % len(raised_indexes)]
        self.monitor.execute_request("acknowledge", id=self.ids[index], by="Ann")
        self.reference.acknowledge(self.reference.alerts[index])

    @rule(mode=st.sampled_from(["pause", "visitors"]), seconds=st.sampled_from([0, 10, 90, 900]))
    def set_mode(self, mode, seconds):
        self.monitor.execute_request(mode, seconds=seconds)
        self.reference.modes[mode] = self.reference.now + seconds
        self.reference.advance_time(0)

    @rule(
        cause=st.sampled_from(["speech", "crying"]),
        seconds=st.sampled_from([0, 10, 90, 900]),
        quiet_hops=HOPS,
    )
    def snooze_and_repeat(self, cause, seconds, quiet_hops):
        self.feed_audio(cause, 4)
        self.collect_alert_ids()
        if not (alerts := [alert for alert in self.reference.alerts if alert.cause == cause]):
            return
        self.monitor.execute_request("snooze", cause=cause, seconds=seconds, by="Ann")
        self.reference.snoozes[cause] = self.reference.now + seconds
        for alert in alerts:
            if seconds and alert.is_raised:
                self.reference.acknowledge(alert)
        self.reference.advance_time(0)
        self.feed_audio(None, quiet_hops)
        self.feed_audio(cause, 4)

    @precondition(lambda self: self.reference.snoozes and self.loudest_db < -LOUDER_STEP_DB)
    @rule(cause=st.sampled_from(["speech", "crying"]))
    def feed_louder_audio(self, cause):
        self.loudest_db += LOUDER_STEP_DB
        self.monitor.feed_audio(HOP_SECONDS, **SOUNDS[cause] | {"level_db": self.loudest_db})
        self.reference.add_hop(cause, is_louder=True)

    @rule(offsets=st.sampled_from([None, None, (-60, 1), (1, 600), (2, 4)]))
    def set_monitoring_hours(self, offsets):
        """`offsets` are the minutes from now to the start and to the end."""
        hours, minutes = [], range(MINUTES_PER_DAY)
        if offsets:
            bounds = [self.reference.get_minute_of_day() + offset for offset in offsets]
            hours = ["-".join(f"{m // 60 % 24}:{m % 60:02}" for m in bounds)]
            minutes = range(*bounds)
        self.monitor.configure(reminder_seconds=REMINDER_SECONDS, monitoring_hours=hours)
        self.reference.monitored_minutes = minutes
        self.reference.advance_time(0)

    @rule(erase=st.booleans())
    def start_new_patient(self, erase):
        had_source_fault = self.reference.find_ongoing("source")
        self.monitor.execute_request("new_patient", erase=erase)
        (self.erased_ids if erase else self.kept_ids).extend(self.ids)
        self.reference.alerts, self.reference.modes, self.ids = [], {}, []
        self.reference.snoozes = {}
        if had_source_fault:
            self.reference.raise_alert("source")

    @rule()
    def erase_earlier_records(self):
        self.monitor.execute_request("erase_earlier")
        self.erased_ids, self.kept_ids = self.erased_ids + self.kept_ids, []

    @rule(error=st.sampled_from([0, -3600, 600, -3 * DAY, 40 * DAY]))
    def step_wall_clock(self, error):
        self.monitor.system_clocks.error = self.reference.clock_error = error
        self.feed_audio(None, 10)

    @rule()
    def toggle_full_disk(self):
        self.monitor.database.full = not self.monitor.database.full
        self.feed_audio(None, 22)

    @precondition(lambda self: not self.monitor.database.full)
    @rule(kill=st.booleans(), reboot=st.booleans(), hop_count=st.sampled_from([10, 100, 2000]))
    def restart(self, kill, reboot, hop_count):
        """A kill may lose 3 s, and after a reboot only the date gives the downtime."""
        if kill:
            self.feed_audio(None, 11)
        monitor = self.monitor
        is_date_correct = abs(monitor.clock.now() - monitor.system_clocks.get_time()) < 0.01
        monitor.restart(hop_count * HOP_SECONDS, kill, reboot and is_date_correct)
        self.reference.advance_time(hop_count * HOP_SECONDS)
        if self.reference.find_ongoing("source"):
            self.fail_input(0)
        else:
            self.feed_audio(None, 1)

    @precondition(lambda self: self.monitor.database.full)
    @rule(erase=st.booleans(), kill=st.booleans())
    def start_new_patient_and_restart_on_full_disk(self, erase, kill):
        self.feed_audio(None, 1)
        self.collect_alert_ids()
        self.start_new_patient(erase)
        self.monitor.restart(10 * HOP_SECONDS, kill)
        self.reference.advance_time(10 * HOP_SECONDS)
        self.feed_audio(None, 1)

    def collect_alert_ids(self):
        for message in self.monitor.messages:
            is_new = isinstance(message, Alert) and message.state == "raised"
            if is_new and message.cause not in UNMODELLED_CAUSES and message.id not in self.ids:
                self.ids.append(message.id)
        self.monitor.messages.clear()

    @invariant()
    def check_raised_alerts(self):
        self.collect_alert_ids()
        assert len(self.ids) == len(self.reference.alerts)
        open_alerts = {alert.id: alert for alert in self.monitor.hub.get_open_alerts()}
        for alert_id, expected in zip(self.ids, self.reference.alerts, strict=True):
            assert (
                alert_id in open_alerts and open_alerts[alert_id].state == "raised"
            ) == expected.is_raised
            if not self.reference.may_be_late(expected):
                assert (alert_id in open_alerts) == (expected.is_raised or not expected.has_ended)
        if not self.monitor.database.full:
            assert {a.id for a in open_alerts.values() if a.cause != "flapping"} <= set(self.ids)

    @invariant()
    def check_modes(self):
        status = self.monitor.status
        until = {"pause": status.paused_until, "visitors": status.visitors_until}
        assert {mode for mode in until if until[mode]} == self.reference.modes.keys()
        assert {snooze.cause for snooze in status.snoozes} == self.reference.snoozes.keys()
        assert bool(status.monitoring and status.monitoring.resumes) == self.reference.is_off_hours

    @invariant()
    def check_views_match_the_model(self):
        self.collect_alert_ids()
        monitor, span = self.monitor, 100 * DAY
        rows = monitor.get_period(span).alerts
        by_id = {row.id: row for row in rows if row.cause not in UNMODELLED_CAUSES}
        assert by_id.keys() == set(self.ids)
        for alert_id, expected in zip(self.ids, self.reference.alerts, strict=True):
            row = by_id[alert_id]
            assert (row.cause, row.reminders) == (expected.cause, expected.reminders)
            assert row.wait_seconds == pytest.approx(expected.wait_seconds, abs=0.01)
            if not self.reference.may_be_late(expected):
                assert (row.ended is not None) == expected.has_ended
            if row.ended is not None:
                first_sound_at = expected.raised_at - HOP_SECONDS * (row.kind == "distress")
                assert row.seconds == pytest.approx(expected.detected_at - first_sound_at, abs=0.01)
        log = parse_log_rows(monitor.render_summary(span))
        for (duration_text, wait_text), line in zip(log, monitor.export_rows("alert"), strict=True):
            assert duration_text == (
                format_duration(int(line["seconds"])) if line["seconds"] else "Goes on"
            )
            wait = line["wait_seconds"]
            assert wait_text.startswith(f"After {format_duration(int(wait))} " if wait else "No")
        recent = {alert.id: alert for alert in monitor.get_period(60).alerts}
        assert all(alert in rows for alert in recent.values())
        for alert in monitor.hub.get_open_alerts():
            row = recent[alert.id]
            assert (row.state, row.rounded_seconds, row.rounded_wait_seconds) == (
                alert.state,
                alert.rounded_seconds,
                alert.rounded_wait_seconds,
            )

    @invariant()
    def check_erasure(self):
        codes = [problem.code for problem in self.monitor.status.problems]
        if not self.monitor.database.full:
            assert "erasing" not in codes
            assert sum(item.is_open for item in list_records(self.monitor.database)) == 1
        if self.erased_ids and "erasing" not in codes:
            stored = self.monitor.read_all_files()
            assert not [item for item in self.erased_ids if f'{item}"'.encode() in stored]
