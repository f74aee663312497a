"""Tells the current audio of a network stream from audio that was buffered on the way."""

import math
from collections import deque

MAX_AGE_SECONDS = 1.5
_MAX_CLOCK_DRIFT = 0.005  # By which a camera's sample clock may run slow.
_BURST_WINDOW_SECONDS = 0.9
_MAX_LIVE_SPEED = 1.05


class BacklogDetector:
    """Estimates the age of each block from its position in the stream and its arrival time.

    The difference of the two is smallest for the block that was delayed least, whose age counts
    as 0. A server may begin with a burst of buffered audio, during which that minimum still falls.
    """

    def __init__(self) -> None:
        self._min_offset = math.inf
        self._initial_blocks: deque[tuple[float, float]] = deque()  # Of (min offset, arrived_at).
        self.is_live = False  # Whether the initial burst is over.

    def measure_age(self, position: float, arrived_at: float) -> float:
        """Return the age in seconds of the block that ends at `position`.

        It is infinite in the initial burst, and negative if no block was delayed so little before.
        """
        offset = arrived_at - position * (1 + _MAX_CLOCK_DRIFT)
        age, self._min_offset = offset - self._min_offset, min(self._min_offset, offset)
        self.is_live = self.is_live or self._is_burst_over(arrived_at)
        return age if self.is_live else math.inf

    def _is_burst_over(self, arrived_at: float) -> bool:
        """Whether the minimum offset has stopped falling. Jitter alone barely changes it."""
        blocks = self._initial_blocks
        blocks.append((self._min_offset, arrived_at))
        while len(blocks) > 1 and arrived_at - blocks[1][1] >= _BURST_WINDOW_SECONDS:
            blocks.popleft()
        decrease, elapsed = blocks[0][0] - self._min_offset, arrived_at - blocks[0][1]
        return elapsed >= _BURST_WINDOW_SECONDS and decrease <= elapsed * (_MAX_LIVE_SPEED - 1)
