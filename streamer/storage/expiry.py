"""The time by which rows expire. It ignores a forward clock jump until that has lasted a day."""

from typing import NamedTuple

_TOLERANCE_SECONDS = 60
CONFIRMATION_SECONDS = 86_400


class TrustedTime(NamedTuple):
    time: float
    unconfirmed_seconds: float = 0.0  # How long the system clock has been ahead of `time`,
    unconfirmed_jump: float = 0.0  # and its minimum lead over that period.

    def add_uptime(self, elapsed_seconds: float, now: float) -> TrustedTime:
        """Add `elapsed_seconds` of uptime. Accept a jump after `CONFIRMATION_SECONDS` of it."""
        time = self.time + elapsed_seconds
        jump = now - time
        if jump <= _TOLERANCE_SECONDS:
            return TrustedTime(now)
        if not self.unconfirmed_jump:
            return TrustedTime(time, 0, jump)
        duration = self.unconfirmed_seconds + elapsed_seconds
        jump = min(jump, self.unconfirmed_jump)
        if duration >= CONFIRMATION_SECONDS:
            return TrustedTime(time + jump)
        return TrustedTime(time, duration, jump)
