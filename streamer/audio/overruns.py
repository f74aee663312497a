"""Measures the audio that an overrun lost. PortAudio reports only that one occurred."""

from collections import deque


class OverrunMeter:
    """Compares the duration of the delivered audio with the elapsed time."""

    def __init__(self) -> None:
        self._delivered_seconds = 0.0
        # A short window: the last blocks before an overrun may be late, but over hours the
        # device's clock drifts from the system's.
        self._lags: deque[float] = deque(maxlen=16)

    def measure_loss(self, block_seconds: float, now: float, overrun: bool) -> float:
        """Record a block that arrived at `now`, and return the seconds lost before it."""
        self._delivered_seconds += block_seconds
        lag, lost = now - self._delivered_seconds, 0.0
        if overrun:
            lost = max(lag - min(self._lags, default=lag), block_seconds)
            self._lags.clear()
        self._lags.append(lag)
        return lost
