"""The lowest level of the voice band in the last 20 s."""

from collections import deque

from streamer.analysis import Estimate
from streamer.analysis.signal_faults import DEAD_DB

_SPAN_SECONDS = 20.0
# Before a stream begins, and in digital silence, the floor is unknown. It is briefly assumed to
# be this low, so that a recording may begin with its scream.
_ASSUMED_DB, _ASSUMED_SECONDS = -60.0, 1.5


class NoiseFloor:
    def __init__(self) -> None:
        self._minima: deque[tuple[float, float]] = deque()  # (expiry, level), by rising level.

    def update(self, estimate: Estimate) -> float:
        """Return the floor in dB, with this hop."""
        minima, offset = self._minima, estimate.offset
        if not minima:
            minima.append((offset + _ASSUMED_SECONDS, _ASSUMED_DB))
        level_db, seconds = estimate.band_db, _SPAN_SECONDS
        if estimate.level_db <= DEAD_DB:
            level_db, seconds = _ASSUMED_DB, _ASSUMED_SECONDS
        while minima and minima[-1][1] >= level_db:
            minima.pop()
        minima.append((offset + seconds, level_db))
        while minima[0][0] <= offset:
            minima.popleft()
        return minima[0][1]
