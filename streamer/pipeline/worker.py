"""The one thread that runs the analyzers, round-robin. It never touches a bed."""

import asyncio
import time
from collections.abc import Callable, Collection
from queue import SimpleQueue

from streamer.pipeline import periodic
from streamer.pipeline.feed import Feed, FeedResult

BATCH_SECONDS = 0.01  # The results of at most this much work are delivered together.


class InferenceWorker:
    def __init__(self, on_results: Callable[[list[FeedResult]], None]) -> None:
        """Construct it on the event loop, where `on_results` is called."""
        self._on_results, self._loop = on_results, asyncio.get_running_loop()
        self._queue: SimpleQueue[Feed | None] = SimpleQueue()
        self._queued: set[Feed] = set()
        self._is_busy = self._is_stopping = False
        self.batch_count = 0

    @property
    def has_work(self) -> bool:
        return self._is_busy or bool(self._queued)

    def notify(self, feed: Feed) -> None:
        """Report, from any thread, that the feed's source has new audio or a new state."""
        if feed.is_ready or feed.source.error or feed.source.end_reason:
            self._enqueue(feed)

    def poll(self, feeds: Collection[Feed]) -> None:
        """Detect sources that have stalled, which send no notification."""
        now = time.monotonic()
        for feed in feeds:
            if 0 < (seconds := feed.source.stall_deadline - now) < periodic.MAX_INTERVAL_SECONDS:
                self._loop.call_later(seconds + 0.01, self._poll_feed, feed)
            self._poll_feed(feed)

    def run(self) -> None:
        while not self._is_stopping:
            self._run_batch(self._queue.get())
            self.batch_count += 1

    def stop(self) -> None:
        self._is_stopping = True
        self._queue.put(None)

    def _poll_feed(self, feed: Feed) -> None:
        if feed.source.get_fault() or feed.is_ready or feed.is_overdue:
            self._enqueue(feed)

    def _enqueue(self, feed: Feed) -> None:
        if feed not in self._queued:
            self._queued.add(feed)
            self._queue.put(feed)

    def _run_batch(self, feed: Feed | None) -> None:
        results, deadline, self._is_busy = [], time.monotonic() + BATCH_SECONDS, True
        try:
            while feed:
                self._queued.discard(feed)
                results.append(result := feed.analyze())
                source = feed.source
                if feed.is_ready or (result.has_audio and (source.error or source.end_reason)):
                    self._enqueue(feed)
                is_done = self._queue.empty() or time.monotonic() >= deadline
                feed = None if is_done else self._queue.get()
        finally:  # An exception in one feed must not discard the results of the others.
            self._is_busy = False
            if results:
                self._loop.call_soon_threadsafe(self._on_results, results)
