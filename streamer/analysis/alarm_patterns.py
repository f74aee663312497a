"""The standard patterns of alarms, and where one fits the envelope of a tone.

A smoke alarm's burst is three pulses of 0.5 s, 0.5 s apart (ISO 8201). A carbon monoxide alarm's is
four of 0.1 s, 0.1 s apart (UL 2034). Each duration may be off by 10%.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamer import SAMPLE_RATE
from streamer.analysis.mfcc import HOP_FRAMES, STRIDE_SAMPLES
from streamer.arrays import FloatArray

FRAME_SECONDS = STRIDE_SAMPLES / SAMPLE_RATE
# An envelope is power to this exponent, so that neither a word nor a dropout dominates a mean.
EXPONENT = 0.25
# An envelope spans `HISTORY_HOPS`, and its burst starts within a hop of the end of `LEAD_HOPS`.
LEAD_HOPS, HISTORY_HOPS = 4, 17
_START_FRAMES = np.arange((LEAD_HOPS - 1) * HOP_FRAMES, (LEAD_HOPS + 1) * HOP_FRAMES)
_TEMPOS = np.linspace(0.9, 1.1, 5)
_MIN_GAP_DB, _MIN_PAUSE_DB = 2.0, 6.0  # How far the tone falls within a burst, and around it.

type _Intervals = Sequence[tuple[float, float]]


class Alignment(NamedTuple):
    """Where a pattern lies in an envelope."""

    start_frame: int
    period: float  # Of the pulses, in frames.
    edges: FloatArray  # The frame before each interval, then each interval's last frame.
    on_count: int  # The intervals that are on come first.

    def compute_means(self, values: FloatArray) -> list[FloatArray]:
        """Return the means of `values` in the intervals that are on, and in the others."""
        means = _compute_means(values.cumsum(dtype=np.float64), self.edges)
        return np.split(means, [self.on_count])


class Pattern:
    """Intervals are in pulse periods from the burst's start."""

    def __init__(
        self,
        pulse_count: int,
        period_seconds: float,
        on: _Intervals,
        gaps: _Intervals,
        pauses: _Intervals,
    ) -> None:
        self.pulse_count, self._on_count = pulse_count, len(on)
        self.periods = _TEMPOS * period_seconds / FRAME_SECONDS  # In frames.
        margins_db = np.array([_MIN_GAP_DB] * len(gaps) + [_MIN_PAUSE_DB] * len(pauses))
        self._margins = 10 ** (margins_db[:, None, None] * EXPONENT / 10)
        edges = np.array([*on, *gaps, *pauses]).T[..., None] * self.periods
        # By edge, interval, tempo and start.
        self._edges = np.rint(edges).astype(int)[..., None] + _START_FRAMES - 1

    def find_alignment(self, envelope: FloatArray) -> Alignment | None:
        """Return the tempo and the start that fit best, if they have every margin."""
        means = _compute_means(envelope.cumsum(), self._edges)
        on, off = means[: self._on_count], means[self._on_count :] * self._margins
        contrast = on.min(axis=0) - off.max(axis=0)
        tempo_index, start_index = divmod(int(contrast.argmax()), len(_START_FRAMES))
        if contrast[tempo_index, start_index] <= 0:
            return None
        return Alignment(
            int(_START_FRAMES[start_index]),
            float(self.periods[tempo_index]),
            self._edges[..., tempo_index, start_index],
            self._on_count,
        )


def _compute_means(cumulative_sums: FloatArray, edges: FloatArray) -> FloatArray:
    before, last = cumulative_sums.take(edges)
    means: FloatArray = (last - before) / (edges[1] - edges[0])
    return means


THREE_PULSES = Pattern(
    3,
    1.0,
    on=[(pulse + start, pulse + start + 0.2) for pulse in range(3) for start in (0.04, 0.24)],
    gaps=[(pulse + 0.74, pulse + 0.97) for pulse in range(3)],
    pauses=[(-0.85, -0.6), (-0.6, -0.35), (-0.35, -0.05), (3.04, 3.24), (3.24, 3.44)],
)
FOUR_PULSES = Pattern(
    4,
    0.2,
    # A room's echoes shift and fill gaps this short, so each period counts as on.
    on=[(pulse, pulse + 1) for pulse in range(4)],
    gaps=[(4.2, 5.5)],
    pauses=[(-4.2, -2.2), (-2.2, -0.3), (6, 8), (8, 11), (11, 14), (14, 17)],
)
