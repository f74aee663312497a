"""A camera or another RTSP or HTTP stream as a source. It reconnects after every failure."""

import time
from collections.abc import Iterable
from itertools import starmap

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from streamer.audio import stream_reasons as reasons
from streamer.audio.backlog import MAX_AGE_SECONDS, BacklogDetector
from streamer.audio.comfort_noise import ComfortNoise
from streamer.audio.reasons import Reason, SourceError
from streamer.audio.ring import RingBuffer
from streamer.audio.sources import Source, UpdateListener

RETRY_SECONDS = 1.0
# Cameras lock an account after repeated failures, and a recording would be downloaded each time.
SLOW_RETRY_SECONDS = 30.0
_MAX_BURST_SECONDS = 120
_WAKE_MARGIN_SECONDS = 0.02


class StreamSource(Source):
    kind = "stream"
    stall_timeout_seconds = 2.5
    stall_reason = reasons.STALLED

    def __init__(self, url: str, on_update: UpdateListener | None = None) -> None:
        super().__init__(on_update)
        self.url, self.comfort_noise = url, ComfortNoise()

    def stop(self) -> None:
        """Do not join, because the event loop calls this while a read may be blocked."""
        self._stopping.set()

    def run(self) -> None:
        from streamer.audio.stream_decoder import decode_blocks, open_stream

        add_noise, timeout_seconds = self.comfort_noise.process_block, self.stall_timeout_seconds
        while not self._stopping.is_set():
            try:
                with open_stream(self.url, timeout_seconds) as container:
                    blocks = decode_blocks(container, timeout_seconds)
                    self.error = self._write_blocks(starmap(add_noise, blocks))
            except SourceError as error:
                self.error = error.reason
            except Exception:  # As when the sample format changes. Its text could quote the URL.
                self.error = reasons.UNREADABLE
            self.report_update()
            is_persistent = self.error in (reasons.WRONG_PASSWORD, reasons.NOT_LIVE)
            self._stopping.wait(SLOW_RETRY_SECONDS if is_persistent else RETRY_SECONDS)

    def _write_blocks(self, blocks: Iterable[FloatArray]) -> Reason:
        """Write the blocks that are current to a new ring, and return why they ended."""
        backlog, position, ring = BacklogDetector(), 0.0, None
        for block in blocks:
            seconds, now = len(block) / SAMPLE_RATE, time.monotonic()
            position += seconds
            age = backlog.measure_age(position, now)
            if age <= MAX_AGE_SECONDS:
                if ring is None:
                    self.rings.append(ring := RingBuffer(SAMPLE_RATE, block.shape[1]))
                ring.write(block)
                self.error = None
                self.report_update()
            elif ring is None:
                if position > _MAX_BURST_SECONDS:
                    break
            elif now > self.stall_deadline:  # A new connection starts without the backlog.
                break
            else:
                self.lost_seconds += seconds
            # Sleep until the next block is due, so that its packets are read in one wakeup.
            # After a block that was early, more may be buffered already.
            is_early = age < -_WAKE_MARGIN_SECONDS / 2
            if self._stopping.wait(0 if is_early else seconds - age - _WAKE_MARGIN_SECONDS):
                break
        is_recording = not backlog.is_live and position > MAX_AGE_SECONDS
        return reasons.NOT_LIVE if is_recording else reasons.STALLED
