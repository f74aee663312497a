"""A smoke or carbon monoxide alarm: bursts of one pattern and pitch, at the standard's interval."""

from collections import deque

from streamer.analysis.alarm_bursts import AlarmBurst
from streamer.rules.findings import Finding, Span, Tally

_CYCLE_SECONDS = {3: 4.0, 4: 5.7}  # By pulse count.
_TOLERANCE, _TIMING_ERROR_SECONDS = 0.1, 0.15
_MAX_CYCLES = 3  # Other sounds may mask the bursts between two that are found.
_MAX_DRIFT = 0.02  # Of the frequency.
_MAX_BURSTS = 16
_MAX_PAUSE_SECONDS = 70.0  # After four minutes, a carbon monoxide alarm may pause for a minute.


class SmokeAlarmRule:
    def __init__(self) -> None:
        self._bursts: deque[AlarmBurst] = deque(maxlen=_MAX_BURSTS)
        self._tally = Tally(_MAX_PAUSE_SECONDS)

    def process_burst(self, burst: AlarmBurst) -> Finding | None:
        """Two bursts start an episode, and one of the same alarm keeps it going."""
        similar = [other for other in self._bursts if _is_same_sounder(other, burst)]
        self._bursts.append(burst)
        previous = next((other for other in reversed(similar) if _is_in_cycle(other, burst)), None)
        is_sounding = burst.start - self._tally.end < _MAX_PAUSE_SECONDS
        if not (previous or (similar and is_sounding)):
            return None
        for item in previous, burst:
            if item and item.start > self._tally.end:
                self._tally.add(Span(item.start, item.end, item.level_db, item.above_db))
        return self._tally.make_finding("smoke_alarm")


def _is_same_sounder(first: AlarmBurst, second: AlarmBurst) -> bool:
    drift = abs(second.frequency_hz / first.frequency_hz - 1)
    return first.pulse_count == second.pulse_count and drift <= _MAX_DRIFT


def _is_in_cycle(first: AlarmBurst, second: AlarmBurst) -> bool:
    interval, cycle = second.start - first.start, _CYCLE_SECONDS[first.pulse_count]
    return any(
        abs(interval - count * cycle) <= _TOLERANCE * count * cycle + _TIMING_ERROR_SECONDS
        for count in range(1, _MAX_CYCLES + 1)
    )
