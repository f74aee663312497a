"""The mean estimate of a whole recording."""

from collections import deque
from collections.abc import Iterable

from streamer.analysis.analyzer import HOP_SECONDS, WINDOW_SECONDS
from streamer.analysis.estimate import Estimate
from streamer.analysis.labels import EMOTIONS


class Summary:
    """Means of estimates, each weighted by the voice in its window."""

    def __init__(self, estimates: Iterable[Estimate] = ()) -> None:
        self.seconds = self.voice_seconds = 0.0
        self._window: deque[float] = deque(maxlen=round(WINDOW_SECONDS / HOP_SECONDS))
        self._sums = dict.fromkeys(EMOTIONS, 0.0)
        self._speech_weight = self._distress = self._voice_weight = 0.0
        for estimate in estimates:
            self.add(estimate)

    def add(self, estimate: Estimate) -> None:
        voice = 0.0 if estimate.sound == "none" else estimate.offset - self.seconds
        self.seconds = estimate.offset
        self.voice_seconds += voice
        self._window.append(voice)
        weight = sum(self._window)
        if estimate.distress is not None:
            self._distress += weight * estimate.distress
            self._voice_weight += weight
        if estimate.probabilities is not None:
            self._speech_weight += weight
            for name, value in estimate.probabilities.items():
                self._sums[name] += weight * value

    @property
    def probabilities(self) -> dict[str, float] | None:
        if not self._speech_weight:
            return None
        return {name: round(total / self._speech_weight, 4) for name, total in self._sums.items()}

    @property
    def distress(self) -> float | None:
        return round(self._distress / self._voice_weight, 4) if self._voice_weight else None
