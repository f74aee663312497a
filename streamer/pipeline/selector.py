"""Makes the event loop read many senders in batches."""

import selectors
import time

MIN_SOCKETS = 100  # With fewer, every poll is immediate.
SECONDS_PER_SOCKET, MAX_INTERVAL_SECONDS = 40e-6, 0.02


class BatchingSelector(selectors.DefaultSelector):
    """Polls at most once in an interval that grows with the number of sockets.

    Otherwise each hop that arrives interrupts the analysis thread. On one core, those thread
    switches and their cache misses take the time that the analysis needs.
    """

    _next_poll_at = 0.0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if (socket_count := len(self.get_map())) < MIN_SOCKETS:
            return super().select(timeout)
        if (delay := self._next_poll_at - time.monotonic()) > 0:
            if timeout is None or timeout > 0:
                time.sleep(delay if timeout is None else min(delay, timeout))
            return []
        events = super().select(timeout)
        interval = min(socket_count * SECONDS_PER_SOCKET, MAX_INTERVAL_SECONDS)
        self._next_poll_at = time.monotonic() + interval
        return events
