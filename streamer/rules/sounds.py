"""From the network's activity in each step to sounds: a word, a sentence, a cough, a crash."""

from collections.abc import Sequence
from dataclasses import dataclass

from streamer.analysis import Estimate
from streamer.analysis.analyzer import HOP_SECONDS
from streamer.analysis.scores import ClassScores, Steps
from streamer.rules.findings import Span

STEP_SECONDS = HOP_SECONDS / 2
_START_ACTIVITY, _CONTINUE_ACTIVITY = 0.5, 0.35
_PAUSE_STEPS = 3  # So many inactive steps end a sound.
_MAX_HOPS = round(4 / HOP_SECONDS)  # A longer sound is reported in pieces.


@dataclass(frozen=True, slots=True)
class Sound:
    span: Span
    active_seconds: float
    classes: ClassScores  # A mean, with each hop weighted by how much of the sound it covers.
    hops: Sequence[Estimate]


class SoundSegmenter:
    """Cuts one kind of activity, voice or other, into sounds."""

    def __init__(self) -> None:
        self._hops: list[Estimate] = []
        self._active_counts: list[int] = []  # Of steps, for each hop.
        self._start = self._end = self._floor_db = 0.0
        self._inactive_step_count = 0
        self._previous: Estimate | None = None
        self._lead_in: list[Estimate] = []  # The hop in which the sound's first step began.

    def process_hop(self, estimate: Estimate, steps: Steps, floor_db: float) -> Sound | None:
        """Return the sound that has just ended, if one has."""
        previous, self._previous = self._previous, estimate
        if not self._hops:
            if max(steps) < _START_ACTIVITY:
                return None
            self._floor_db, self._lead_in = floor_db, [previous] if previous else []
        active_count = 0
        for lag, activity in zip((2, 1), steps, strict=True):
            self._inactive_step_count += 1
            if activity >= _CONTINUE_ACTIVITY:
                self._end, self._inactive_step_count = estimate.offset - lag * STEP_SECONDS, 0
                if not (self._hops or active_count):
                    self._start = self._end - STEP_SECONDS
                active_count += 1
        self._hops.append(estimate)
        self._active_counts.append(active_count)
        if self._inactive_step_count >= _PAUSE_STEPS or (
            active_count and len(self._hops) >= _MAX_HOPS
        ):
            return self.flush()
        return None

    def flush(self) -> Sound | None:
        """Return what there is of a sound that is still going on."""
        hops, counts = self._hops, self._active_counts
        if not hops:
            return None
        self._hops, self._active_counts = [], []
        # A hop's class describes about its last second.
        weights = [count + earlier for count, earlier in zip(counts, [0, *counts], strict=False)]
        total = sum(weights)
        classes = ClassScores._make(
            sum([weight * score for weight, score in zip(weights, scores, strict=True)]) / total
            for scores in zip(*[hop.classes for hop in hops], strict=True)
        )
        overlapping = [
            hop
            for hop in (*self._lead_in, *hops)
            if self._start < hop.offset < self._end + HOP_SECONDS
        ] or hops
        level_db = max(hop.level_db for hop in overlapping)
        above_db = max(hop.band_db for hop in overlapping) - self._floor_db
        span = Span(self._start, self._end, level_db, above_db)
        return Sound(span, sum(counts) * STEP_SECONDS, classes, hops)
