"""Detects, from the event loop, an inference worker that makes no progress."""

import asyncio
import time

from streamer.errors import TonewatchError
from streamer.pipeline.faults import ActiveFaults
from streamer.pipeline.outbox import MAX_WAIT_SECONDS
from streamer.pipeline.periodic import MAX_INTERVAL_SECONDS
from streamer.pipeline.worker import InferenceWorker
from streamer.protocol.messages import NO_VALUES

FAULT_AFTER_SECONDS, EXIT_AFTER_SECONDS = 1.0, 15


class Watchdog:
    def __init__(self, worker: InferenceWorker, faults: ActiveFaults) -> None:
        self._worker, self._faults = worker, faults
        self._last_batch_count: int | None = None  # None if the worker was idle.
        self._stalled_seconds = self._checked_at = 0.0
        self._timed_out = asyncio.Event()

    def check_progress(self) -> bool:
        worker, now = self._worker, time.monotonic()
        # The cap keeps a suspended process from counting as stalled.
        seconds, self._checked_at = min(now - self._checked_at, MAX_INTERVAL_SECONDS), now
        is_blocked = worker.has_work and worker.batch_count == self._last_batch_count
        self._last_batch_count = worker.batch_count if worker.has_work else None
        self._stalled_seconds = self._stalled_seconds + seconds if is_blocked else 0
        is_stalled = self._stalled_seconds >= FAULT_AFTER_SECONDS
        self._faults.set_fault("analysis_stalled", NO_VALUES if is_stalled else None)
        if self._stalled_seconds >= EXIT_AFTER_SECONDS:
            self._timed_out.set()
        return not is_blocked

    async def run(self) -> None:
        """Raise after `EXIT_AFTER_SECONDS` of stall, because a thread cannot be killed."""
        await self._timed_out.wait()
        self._faults.set_fault("analysis_stopped", NO_VALUES)
        await asyncio.sleep(MAX_WAIT_SECONDS + 0.1)  # Lets the alert reach the clients.
        raise TonewatchError("the analysis has stalled; see the log in the data directory")
