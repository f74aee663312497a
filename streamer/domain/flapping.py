"""Accumulates outages that are each too short for a contact to be notified of them."""

from collections import deque

DOWNTIME_LIMIT_SECONDS = 60.0  # The grace period of a technical alert's notification.
WINDOW_SECONDS = 600.0
RECOVERY_SECONDS = 120.0


class FlappingCheck:
    def __init__(self) -> None:
        self.is_flapping = False
        self._down_at: float | None = None
        self._outages: deque[tuple[float, float]] = deque()  # Of (ended_at, seconds).

    def update(self, is_down: bool, elapsed: float) -> None:
        outages = self._outages
        if is_down:
            self._down_at = elapsed if self._down_at is None else self._down_at
        elif self._down_at is not None:
            seconds, self._down_at = elapsed - self._down_at, None
            outages.append((elapsed, seconds if seconds < DOWNTIME_LIMIT_SECONDS else 0))
            while outages[0][0] < elapsed - WINDOW_SECONDS:
                outages.popleft()
            self.is_flapping |= sum(seconds for _, seconds in outages) >= DOWNTIME_LIMIT_SECONDS
        elif self.is_flapping and elapsed - outages[-1][0] >= RECOVERY_SECONDS:
            self.is_flapping = False
            outages.clear()
