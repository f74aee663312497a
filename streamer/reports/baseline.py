"""Compares a night's coughs, calls and wakings with the same hours of the previous two weeks."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from streamer.protocol.messages import Heard

BASELINE_NIGHT_COUNT = 14
MIN_BASELINE_NIGHT_COUNT = 5
MIN_LISTENED_SECONDS = 3 * 3600
CALL_KINDS = ("call", "cry", "scream")
_WAKING_KINDS = (*CALL_KINDS, "talk", "laugh")
_WAKING_GAP_SECONDS = 10 * 60
_MIN_RATIO = 2.0
_MIN_DIFFERENCE = 4
# In standard deviations of the count's square root. A decrease must be more extreme.
_INCREASE_THRESHOLD, _DECREASE_THRESHOLD = 2.6, 3.5
# The square root of a Poisson count deviates by 0.5. Sounds come in bouts, and so vary more.
_MIN_DEVIATIONS = {"coughs": 0.9, "calls": 0.9, "wakings": 0.45}


class NightCounts(NamedTuple):
    listened_seconds: float
    counts: Mapping[str, int]  # By measure: coughs, calls and wakings.


@dataclass(frozen=True)
class Deviation:
    measure: str
    count: int
    usual_count: float  # The baseline's median, scaled to this night's listening time.


@dataclass(frozen=True)
class Comparison:
    night_count: int  # The earlier nights that could be compared.
    deviations: tuple[Deviation, ...] = ()

    @property
    def has_baseline(self) -> bool:
        return self.night_count >= MIN_BASELINE_NIGHT_COUNT


def count_night(bouts: Sequence[Heard], listened_seconds: float) -> NightCounts:
    """A waking is a voice after `_WAKING_GAP_SECONDS` without one. `bouts` is in time order."""
    voiced = [bout for bout in bouts if bout.what in _WAKING_KINDS]
    gaps = (b.time - a.time - a.seconds for a, b in itertools.pairwise(voiced))
    counts = {
        "coughs": sum(bout.count for bout in bouts if bout.what == "cough"),
        "calls": sum(bout.count for bout in bouts if bout.what in CALL_KINDS),
        "wakings": bool(voiced) + sum(gap >= _WAKING_GAP_SECONDS for gap in gaps),
    }
    return NightCounts(listened_seconds, counts)


def compare_night(night: NightCounts, earlier: Sequence[NightCounts]) -> Comparison | None:
    """Return None if `night` was listened to for too short a time."""
    if night.listened_seconds < MIN_LISTENED_SECONDS:
        return None
    # The counts of a much shorter night cannot be scaled up.
    baseline = [n for n in earlier if n.listened_seconds >= night.listened_seconds / 2]
    if len(baseline) < MIN_BASELINE_NIGHT_COUNT:
        return Comparison(len(baseline))
    deviations = []
    for measure, count in night.counts.items():
        scaled = [n.counts[measure] * night.listened_seconds / n.listened_seconds for n in baseline]
        if deviation := _find_deviation(measure, count, scaled):
            deviations.append(deviation)
    return Comparison(len(baseline), tuple(deviations))


def _find_deviation(measure: str, count: int, baseline: Sequence[float]) -> Deviation | None:
    """The median and the mean absolute deviation keep one bad night from hiding the next."""
    import statistics  # Its imports take 1 MB, which monitoring does not need.

    usual_count = statistics.median(baseline)
    center = _stabilize_variance(usual_count)
    spread = statistics.fmean(abs(_stabilize_variance(value) - center) for value in baseline)
    deviation = max(spread * math.sqrt(math.pi / 2), _MIN_DEVIATIONS[measure])
    # A short baseline underestimates the spread, so its threshold is higher.
    uncertainty = (1 + 4 / len(baseline)) / (1 + 4 / BASELINE_NIGHT_COUNT)
    score = (_stabilize_variance(count) - center) / (deviation * uncertainty)
    smaller, larger = sorted((count, usual_count))
    is_large = larger >= _MIN_RATIO * smaller and larger - smaller >= _MIN_DIFFERENCE
    is_unusual = score >= _INCREASE_THRESHOLD or score <= -_DECREASE_THRESHOLD
    return Deviation(measure, count, usual_count) if is_large and is_unusual else None


def _stabilize_variance(count: float) -> float:
    """Apply the Anscombe transform, without its factor of 2."""
    return math.sqrt(count + 3 / 8)
