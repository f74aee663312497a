"""A bed's snoozes, and the test of whether a snoozed cause has become worse."""

from collections import deque
from collections.abc import Iterable
from dataclasses import astuple, replace
from statistics import fmean

from streamer.analysis import Estimate
from streamer.analysis.analyzer import HOP_SECONDS, WINDOW_SECONDS
from streamer.domain.clock import Clock
from streamer.domain.modes import ModeTimers
from streamer.domain.state import BedState, CausePeak, Intensity, SnoozeState
from streamer.protocol.messages import ActiveSnooze
from streamer.protocol.requests import MAX_SNOOZE_SECONDS
from streamer.rules import Finding

LOUDER, MORE_DISTRESSED = "louder", "more_distressed"
# How far a finding must exceed a snooze's baseline to end it.
_MARGIN = Intensity(level_db=6.0, distress=0.4, outcry_seconds=3.0)
# A high baseline leaves no room for the whole distress margin, so a share of the rest is enough.
_HEADROOM_SHARE, _MIN_DISTRESS_MARGIN = 0.7, 0.1
_RECENT_SECONDS = 20.0
_DUPLICATE_SECONDS = 5.0


class SnoozeTracker:
    """A snooze's baseline is the peak intensity of its cause since the previous snooze began."""

    def __init__(self, clock: Clock, peaks: Iterable[CausePeak] = ()) -> None:
        self._clock, self.timers = clock, ModeTimers(clock)  # The timers are keyed by cause.
        self._peaks = {peak.cause: peak for peak in peaks}
        self._snoozes: dict[str, SnoozeState] = {}
        self._recent: deque[Estimate] = deque(maxlen=round(_RECENT_SECONDS / HOP_SECONDS))

    def __contains__(self, cause: object) -> bool:
        return cause in self._snoozes

    @property
    def states(self) -> tuple[SnoozeState, ...]:
        return tuple(self._snoozes.values())

    @property
    def peaks(self) -> tuple[CausePeak, ...]:
        return tuple(self._peaks.values())

    @property
    def active(self) -> tuple[ActiveSnooze, ...]:
        end_times = self.timers.end_times
        return tuple(
            ActiveSnooze(cause=s.cause, until=end_times[s.cause], by=s.by) for s in self.states
        )

    def restore(self, state: BedState) -> None:
        """After an unknown downtime, every snooze has expired."""
        is_continuous = self._clock.is_continuous_since(state.saved_at)
        for snooze in state.snoozes:
            seconds = snooze.ends_at - self._clock.elapsed() if is_continuous else 0
            self._add(snooze, min(seconds, MAX_SNOOZE_SECONDS))

    def start(self, cause: str, seconds: float, by: str | None) -> None:
        if peak := self._peaks.get(cause):
            self._peaks[cause] = replace(peak, is_used=True)
        self._add(SnoozeState(cause, 0, by, peak.intensity if peak else None), seconds)

    def is_duplicate(self, cause: str, seconds: float, by: str | None) -> bool:
        """Whether `start` would only repeat the present snooze, as after a double tap."""
        snooze, ends_at = self._snoozes.get(cause), self._clock.elapsed() + seconds
        return bool(
            snooze and snooze.by == by and abs(ends_at - snooze.ends_at) < _DUPLICATE_SECONDS
        )

    def end(self, cause: str) -> None:
        del self._snoozes[cause]
        self.timers.end(cause)

    def add_estimate(self, estimate: Estimate) -> None:
        self._recent.append(estimate)

    def clear_estimates(self) -> None:
        self._recent.clear()

    def add_finding(self, finding: Finding, is_new_episode: bool) -> str | None:
        """Return `LOUDER` or `MORE_DISTRESSED` if `finding` must end the snooze of its cause."""
        cause, intensity = finding.cause, self._measure_intensity(finding)
        peak = self._peaks.get(cause)
        earlier = peak.intensity if peak and not (peak.is_used or is_new_episode) else intensity
        maxima = map(max, astuple(earlier), astuple(intensity), strict=True)
        self._peaks[cause] = CausePeak(cause, Intensity(*maxima))
        if not (snooze := self._snoozes.get(cause)):
            return None
        if not (baseline := snooze.baseline):  # The cause was snoozed before it was first heard.
            self._snoozes[cause] = replace(snooze, baseline=intensity)
            return None
        if intensity.level_db >= baseline.level_db + _MARGIN.level_db:
            return LOUDER
        reduced_margin = max((1 - baseline.distress) * _HEADROOM_SHARE, _MIN_DISTRESS_MARGIN)
        distress_margin = min(_MARGIN.distress, reduced_margin)
        is_more_distressed = (
            intensity.distress >= baseline.distress + distress_margin
            or intensity.outcry_seconds >= baseline.outcry_seconds + _MARGIN.outcry_seconds
        )
        return MORE_DISTRESSED if is_more_distressed else None

    def _add(self, snooze: SnoozeState, seconds: float) -> None:
        self.timers.start(snooze.cause, seconds)
        self._snoozes[snooze.cause] = replace(snooze, ends_at=self.timers.ends_at[snooze.cause])

    def _measure_intensity(self, finding: Finding) -> Intensity:
        """`finding.level_db` alone is no measure of the present: it is the peak of a whole run."""
        window = list(self._recent)[-round(WINDOW_SECONDS / HOP_SECONDS) :]
        window_db = max((estimate.level_db for estimate in window), default=finding.level_db)
        distress = [estimate.distress for estimate in window if estimate.distress is not None]
        return Intensity(
            level_db=min(finding.level_db, window_db),
            distress=round(fmean(distress or [0]), 2),
            outcry_seconds=round(HOP_SECONDS * sum(item.is_outcry for item in self._recent), 2),
        )
