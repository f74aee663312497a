"""The request budget of one server, shared by all contacts on it. No I/O and no clock."""

import math
from enum import Enum
from typing import NamedTuple

from streamer.token_bucket import TokenBucket

MIN_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 10.0, 120.0  # After HTTP 429.


class ServerLimits(NamedTuple):
    """What a server allows one client."""

    burst: float = math.inf
    requests_per_second: float = 1.0
    max_connections: float = math.inf
    min_retry_seconds: float = 0.0


class Quota(NamedTuple):
    """A server's limit on messages a day. Both fields are infinite where it has none."""

    limit: float
    remaining: float


NO_QUOTA = Quota(math.inf, math.inf)


class Reserve(NamedTuple):
    """What a request must leave unused, for the requests of a higher priority."""

    requests: int = 0
    daily_messages: float = -math.inf
    connections: int = 0


class Priority(Enum):
    NEW_DISTRESS = Reserve()
    INTERACTIVE = Reserve(requests=2)  # A test, or a subscription to replies.
    NEW_TECHNICAL = Reserve(requests=6, daily_messages=20, connections=1)
    REPEATED_DISTRESS = Reserve(requests=10, daily_messages=20)
    REPEATED_TECHNICAL = Reserve(requests=15, daily_messages=20, connections=1)
    HOUSEKEEPING = Reserve(requests=15, daily_messages=40, connections=1)


class RequestBudget:
    """A token bucket that mirrors the server's own, so that the server never has to refuse."""

    def __init__(self, limits: ServerLimits, quota: Quota | None = None) -> None:
        self.limits, self.quota = limits, quota  # `quota` is None while it is unknown.
        self.quota_expires_at, self.connection_count = -math.inf, 0
        self._bucket = TokenBucket(limits.requests_per_second, limits.burst)
        self._pause_seconds, self._paused_until = 0.0, -math.inf

    @property
    def has_no_quota(self) -> bool:
        return self.quota == NO_QUOTA

    @property
    def is_quota_low(self) -> bool:
        return bool(self.quota and self.quota.remaining < self.quota.limit / 2)

    def is_paused(self, now: float) -> bool:
        return now < self._paused_until

    def has_quota_for(self, priority: Priority) -> bool:
        return not self.quota or self.quota.remaining > priority.value.daily_messages

    def allows_request(self, priority: Priority, now: float) -> bool:
        reserve = priority.value
        return (
            not self.is_paused(now)
            and self._bucket.get_tokens(now) >= 1 + min(reserve.requests, self.limits.burst - 1)
            and self.connection_count + reserve.connections < self.limits.max_connections
            and self.has_quota_for(priority)
        )

    def consume_requests(self, now: float, count: int = 1) -> None:
        """A negative `count` refunds requests that never reached the server."""
        self._bucket.consume(count, now)

    def record_accepted(self) -> None:
        self._pause_seconds = 0.0
        if self.quota:
            self.quota = self.quota._replace(remaining=self.quota.remaining - 1)

    def pause_requests(self, now: float, retry_after: float) -> None:
        """Handle HTTP 429: allow nothing for a doubling time, and then a single request."""
        if not self.is_paused(now):  # Concurrent refusals count once.
            doubled = max(2 * self._pause_seconds, MIN_PAUSE_SECONDS)
            self._pause_seconds = min(doubled, MAX_PAUSE_SECONDS)
            self._paused_until = now + max(self._pause_seconds, retry_after)
            self._bucket.set_tokens(1, self._paused_until)
