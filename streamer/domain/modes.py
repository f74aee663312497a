"""The timers of the privacy pause, of Visitors or TV and of snoozes, on the steady clock."""

from streamer.domain.clock import Clock

PAUSED, VISITORS = MODES = ("paused", "visitors")
_MAX_END_TIME_ERROR_SECONDS = 30


class ModeTimers:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.ends_at: dict[str, float] = {}
        self.end_times: dict[str, float] = {}  # `ends_at` as wall-clock times, for display.

    def __contains__(self, mode: str) -> bool:
        return mode in self.ends_at

    def start(self, mode: str, seconds: float) -> None:
        self.ends_at[mode] = self._clock.elapsed() + seconds
        self.end_times[mode] = round(self._clock.get_wall_time() + seconds, 3)

    def end(self, mode: str) -> None:
        del self.ends_at[mode], self.end_times[mode]

    def get_expired(self) -> list[str]:
        return [mode for mode, end in self.ends_at.items() if self._clock.elapsed() >= end]

    def correct_end_times(self) -> bool:
        """Recompute `end_times` after a step of the wall clock. Return whether any changed."""
        has_changed = False
        for mode, end in self.ends_at.items():
            end_time = round(self._clock.get_wall_time() + end - self._clock.elapsed(), 3)
            if abs(end_time - self.end_times[mode]) > _MAX_END_TIME_ERROR_SECONDS:
                self.end_times[mode], has_changed = end_time, True
        return has_changed
