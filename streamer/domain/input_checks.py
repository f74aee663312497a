"""Decides when a defect of an audio input has lasted long enough to be a fault."""

from collections import Counter, deque

from streamer.analysis.analyzer import HOP_SECONDS
from streamer.analysis.signal_faults import DEAD, FAINT, HUM, SPAN_HOPS, STATIC, STUCK

SIGNAL_FAULTS = (DEAD, FAINT, STUCK, HUM, STATIC)
THROUGHPUT_WINDOW_SECONDS = 30.0
# Hysteresis thresholds, as fractions of that window.
_SLOW_RAISE, _SLOW_CLEAR = 0.8, 0.9
_SKIPPING_RAISE, _SKIPPING_CLEAR = 0.3, 0.1


class SignalFaultDebouncer:
    """Counts the hops with each signal fault. Isolated clicks do not reset a count."""

    def __init__(self, dead_input_seconds: float) -> None:
        self.set_dead_input_timeout(dead_input_seconds)
        self.active_fault: str | None = None
        self._hop_counts: Counter[str] = Counter()
        self._clean_hop_count = 0

    def set_dead_input_timeout(self, seconds: float) -> None:
        # A closed noise gate may output one bit of noise instead of zeros.
        timeouts = {DEAD: seconds, FAINT: max(seconds, 30), STUCK: 20, HUM: 30, STATIC: 60}
        self._hop_limits = {code: timeout / HOP_SECONDS for code, timeout in timeouts.items()}

    def add_hop(self, code: str | None) -> None:
        if code:
            self._clean_hop_count = 0
            self._hop_counts[code] += 1
            if self._hop_counts[code] >= self._hop_limits[code]:
                self.active_fault, self._hop_counts = code, Counter()
            return
        self._clean_hop_count += 1
        if not (self._hop_counts or self.active_fault):
            return
        # A very low noise floor is no fault if ticking or breathing often exceeds it.
        self._hop_counts[FAINT] = max(self._hop_counts[FAINT] - 3, 0)
        # One click can change the classification of three spans.
        if self._clean_hop_count > 3 * SPAN_HOPS:
            self.reset()
        elif self._clean_hop_count >= 2:
            del self._hop_counts[DEAD]
            if self.active_fault == DEAD:
                self.active_fault = None

    def reset(self) -> None:
        self.active_fault = None
        self._hop_counts.clear()


class ThroughputCheck:
    """Compares the received and the skipped seconds of audio with the steady clock."""

    def __init__(self) -> None:
        self.is_slow = self.is_skipping = False
        self._samples: deque[tuple[float, float]] = deque()  # Of (elapsed, stream_seconds).
        self._gaps: deque[tuple[float, float]] = deque()  # Of (elapsed, seconds).

    def add_gap(self, seconds: float, elapsed: float) -> None:
        self._gaps.append((elapsed, seconds))

    def update(self, stream_seconds: float | None, elapsed: float) -> None:
        """`stream_seconds` is the length of the current stream, or None if there is none."""
        window, samples, gaps = THROUGHPUT_WINDOW_SECONDS, self._samples, self._gaps
        while gaps and elapsed - gaps[0][0] > window:
            gaps.popleft()
        threshold = _SKIPPING_CLEAR if self.is_skipping else _SKIPPING_RAISE
        self.is_skipping = bool(gaps) and sum(seconds for _, seconds in gaps) / window > threshold
        if stream_seconds is None or (samples and stream_seconds < samples[-1][1]):
            samples.clear()
            self.is_slow = False
            return
        samples.append((elapsed, stream_seconds))
        while len(samples) > 1 and elapsed - samples[1][0] >= window:
            samples.popleft()
        start_elapsed, start_seconds = samples[0]
        if elapsed - start_elapsed >= window:
            speed = (stream_seconds - start_seconds) / (elapsed - start_elapsed)
            self.is_slow = speed < (_SLOW_CLEAR if self.is_slow else _SLOW_RAISE)
