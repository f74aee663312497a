"""The buffer between the thread that captures audio and the thread that analyses it."""

import time
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CAPACITY_SECONDS = 4


class RingBuffer:
    """A preallocated, lock-free ring for one writer and one reader.

    The writer overwrites the oldest frames, and `read` reports how many were skipped. Samples keep
    their input format, so a write is only a copy.
    """

    def __init__(self, rate: int, channels: int = 1, dtype: DTypeLike = np.float32) -> None:
        self.rate, self._channels, self._dtype = rate, channels, np.dtype(dtype)
        self.frame_bytes = channels * self._dtype.itemsize
        self._size = rate * CAPACITY_SECONDS
        self._bytes = memoryview(bytearray(self._size * self.frame_bytes))
        self._written = self._reserved = self._read = self._read_target = 0
        self._arrivals: deque[tuple[int, float]] = deque(maxlen=1024)
        self.last_write = time.monotonic()

    @property
    def unread_frames(self) -> int:
        return self._written - self._read

    @property
    def missing_frames(self) -> int:
        """How many more frames must be written to satisfy `request_frames`."""
        return self._read_target - self._written

    @property
    def seconds_written(self) -> float:
        return self._written / self.rate

    def request_frames(self, frames: int) -> None:
        """Set how many unread frames the reader needs next."""
        self._read_target = self._read + frames

    def write(self, block: Any) -> None:
        """Copy whole frames from a contiguous buffer. An empty one does not set `last_write`."""
        if not len(block):
            return
        data, size = memoryview(block).cast("B"), len(self._bytes)
        end = self._reserved = self._written + len(data) // self.frame_bytes
        data = data[-size:]
        start = (end * self.frame_bytes - len(data)) % size
        if (wrapped := start + len(data) - size) > 0:
            data, self._bytes[:wrapped] = data[:-wrapped], data[-wrapped:]
        self._bytes[start : start + len(data)] = data
        self.last_write = time.monotonic()
        self._arrivals.append((end, self.last_write))
        self._written = end

    def read(self, max_frames: int, max_age_seconds: float) -> tuple[NDArray[Any], int]:
        """Return (at most `max_frames` frames, 0), or if they are stale (none, frames skipped)."""
        start = self._read
        count = min(max_frames, self._written - start, self._size)
        offset, length = start % self._size * self.frame_bytes, count * self.frame_bytes
        data = bytearray(self._bytes[offset : offset + length])
        if len(data) < length:
            data += self._bytes[: length - len(data)]
        block: NDArray[Any] = np.ndarray((count, self._channels), self._dtype, data)
        while self._arrivals and self._arrivals[0][0] <= start:
            self._arrivals.popleft()
        overwritten = self._reserved - start > self._size
        if count and (overwritten or time.monotonic() - self._arrivals[0][1] > max_age_seconds):
            self._read = self._written
            return block[:0], self._read - start
        self._read += count
        return block, 0
