"""Writes one sender's frames to its bed's ring buffer, with rate limits and backpressure."""

import asyncio
import time
from collections.abc import Callable

from streamer import SAMPLE_RATE
from streamer.analysis.mfcc import HOP_SAMPLES
from streamer.audio.ring import RingBuffer
from streamer.audio.sources import NetworkSource
from streamer.server.read_batcher import SocketReadBatcher
from streamer.token_bucket import TokenBucket

MAX_FRAMES_PER_SECOND = 1000
BURST_SECONDS = 60  # Of audio, such as the backlog after a network outage.
_MAX_BUFFERED_SECONDS = 2  # So that a busy worker reads the audio before it counts as stale.


class IngestStream:
    """A sender that is too fast is throttled, so it loses no audio and starves no other bed."""

    def __init__(
        self,
        source: NetworkSource,
        ring: RingBuffer,
        max_speed: float,
        batcher: SocketReadBatcher,
    ) -> None:
        self._source, self._ring, self._batcher = source, ring, batcher
        self._bytes_per_second = ring.rate * ring.frame_bytes
        self._audio_limit = TokenBucket(max_speed, BURST_SECONDS)
        self._frame_limit = TokenBucket(MAX_FRAMES_PER_SECOND, MAX_FRAMES_PER_SECOND)
        self._partial_sample = b""
        self._last_frame_bytes = 0
        self._batcher_update: asyncio.Handle | None = None

    async def write_frame(self, frame: bytes, is_current: Callable[[], bool]) -> None:
        """`is_current` returns False once the sender is replaced, and so nobody reads the ring."""
        ring, data = self._ring, self._partial_sample + frame
        size = len(data) - len(data) % ring.frame_bytes
        data, self._partial_sample = data[:size], data[size:]
        if delay := self._frame_limit.consume(1, time.monotonic()):
            await asyncio.sleep(delay + 0.02)
        for start in range(0, size, self._bytes_per_second):
            chunk = data[start : start + self._bytes_per_second]
            max_buffered_bytes = _MAX_BUFFERED_SECONDS * self._bytes_per_second - len(chunk)
            while ring.unread_frames * ring.frame_bytes > max_buffered_bytes and is_current():
                await asyncio.sleep(0.002)
            ring.write(chunk)
            self._source.report_update()
            seconds = len(chunk) / self._bytes_per_second
            if delay := self._audio_limit.consume(seconds, time.monotonic()):
                await asyncio.sleep(delay)
        self._last_frame_bytes = 0 if self._partial_sample else len(frame)
        if not self._batcher_update:  # It runs once the frames that were read together are written.
            self._batcher_update = asyncio.get_running_loop().call_soon(self._update_batcher)

    def close(self) -> None:
        if self._batcher_update:
            self._batcher_update.cancel()
        self._batcher.reset()

    def _update_batcher(self) -> None:
        """Defer the next read until the frames that complete a hop have arrived."""
        ring, frame_bytes, self._batcher_update = self._ring, self._last_frame_bytes, None
        missing_samples = ring.missing_frames
        # The worker has not yet requested the next hop. Without resampling, its size is known.
        if missing_samples <= 0 and ring.rate == SAMPLE_RATE:
            missing_samples = missing_samples % HOP_SAMPLES or HOP_SAMPLES
        missing_bytes = missing_samples * ring.frame_bytes
        if 0 < frame_bytes < missing_bytes:
            # Half a frame less, in case the start of the next frame has been read already.
            self._batcher.defer_read(missing_bytes - frame_bytes // 2, missing_samples / ring.rate)
        else:
            self._batcher.reset()
