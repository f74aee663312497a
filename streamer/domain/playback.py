"""Runs the estimates of a recording through a bed, and summarises the result."""

from collections.abc import Mapping
from dataclasses import replace

from streamer.analysis import Estimate, Model, Summary
from streamer.analysis.estimate import choose_emotion
from streamer.analysis.voice import Voice
from streamer.config.hours import ALL_DAY
from streamer.config.settings import BedSettings
from streamer.domain.bed import Bed
from streamer.domain.clock import RecordingClock
from streamer.domain.modes import VISITORS
from streamer.domain.sound_statistics import QuietIntervals, compute_sound_statistics
from streamer.domain.state import BedState, Output
from streamer.protocol.messages import (
    DISTRESS,
    TECHNICAL,
    Alert,
    EstimateMessage,
    Heard,
    SummaryMessage,
)
from streamer.protocol.requests import MAX_MODE_SECONDS


class Playback:
    def __init__(self, name: str, settings: BedSettings, model: Model, voice: Voice | None) -> None:
        self._model, self._voice = model, voice
        self.clock, self._summary = RecordingClock(), Summary()
        self._alert_kinds: dict[str, str] = {}  # By alert id.
        self._bouts: list[Heard] = []
        self._pending_outputs: list[Output] = []  # Of a change of mode.
        self._quiet, self._listened_seconds, self._last_offset = QuietIntervals(), 0.0, 0.0
        # A recording has no time of day: no visit is scheduled, and `voice_hours` is all or none.
        voice_hours = (ALL_DAY,) if settings.voice_hours else ()
        settings = replace(settings, visitors_hours=(), voice_hours=voice_hours)
        state = BedState(bed=name, source="file")
        self._bed = Bed(state, settings, model, self.clock, id_prefix="file")

    @property
    def open_alerts(self) -> Mapping[str, Alert]:
        return self._bed.alerts.open

    def set_visitors_mode(self, is_on: bool) -> None:
        """The mode lasts until it is turned off, because a recording runs no timers."""
        self._pending_outputs += self._bed.set_mode(VISITORS, MAX_MODE_SECONDS if is_on else 0)

    def process_estimate(self, estimate: Estimate) -> list[Output]:
        if self._voice:
            estimate = self._voice.apply(estimate, self._model.calibration)
        self.clock.offset = estimate.offset
        self._summary.add(estimate)
        return self._count_outputs(self._bed.process_estimate(estimate))

    def finish(self) -> list[Output]:
        return self._count_outputs(self._bed.flush() + self._bed.alerts.end_episodes())

    def get_summary(self) -> SummaryMessage:
        summary, min_confidence = self._summary, self._model.calibration.min_confidence
        probabilities, kinds = summary.probabilities, list(self._alert_kinds.values())
        statistics = compute_sound_statistics(self._bouts, self._listened_seconds, self._quiet)
        return SummaryMessage(
            seconds=round(summary.seconds, 3),
            voice_seconds=round(summary.voice_seconds, 3),
            emotion=choose_emotion(probabilities, min_confidence)[0] if probabilities else None,
            alerts=len(kinds),
            distress_alerts=kinds.count(DISTRESS),
            technical_alerts=kinds.count(TECHNICAL),
            distress=summary.distress,
            probabilities=probabilities,
            bouts={kind: len(statistics.get_bouts(kind)) for kind in statistics.kinds},
            coughs=statistics.count_sounds("cough"),
            coughs_per_hour=statistics.coughs_per_hour,
            longest_quiet_seconds=round(statistics.quiet_seconds, 2),
        )

    def _count_outputs(self, outputs: list[Output]) -> list[Output]:
        if self._pending_outputs:
            outputs, self._pending_outputs = self._pending_outputs + outputs, []
        for output in outputs:
            if isinstance(output, EstimateMessage):
                start, self._last_offset = self._last_offset, output.offset
                is_faulty = self._bed.health.is_critical
                tone = "fault" if is_faulty else output.tone
                self._quiet.add_interval(start, output.offset, tone)
                self._listened_seconds += 0 if is_faulty else output.offset - start
            elif isinstance(output, Alert):
                self._alert_kinds[output.id] = output.kind
            elif isinstance(output, Heard):
                self._bouts.append(output)
        return outputs
