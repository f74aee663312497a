"""A token bucket rate limiter. Each `now` is a reading of one monotonic clock, in seconds."""

import math


class TokenBucket:
    def __init__(self, rate_per_second: float, capacity: float) -> None:
        self._rate, self._capacity = rate_per_second, capacity
        self._tokens, self._updated_at = capacity, -math.inf

    def get_tokens(self, now: float) -> float:
        return min(self._tokens + max(now - self._updated_at, 0) * self._rate, self._capacity)

    def consume(self, amount: float, now: float) -> float:
        """Return the seconds until the balance is no longer negative. `amount` may be a refund."""
        self.set_tokens(self.get_tokens(now) - amount, max(self._updated_at, now))
        return max(-self._tokens / self._rate, 0)

    def set_tokens(self, tokens: float, refill_at: float) -> None:
        """Set the balance, which does not grow before `refill_at`."""
        self._tokens, self._updated_at = min(tokens, self._capacity), refill_at
