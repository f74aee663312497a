"""Reads one bed's audio from its source's ring buffer into its analyzer."""

import math
import time
from dataclasses import dataclass, field

from streamer.analysis import Analyzer, Estimate, Model
from streamer.analysis.analyzer import HOP_SECONDS
from streamer.audio.reasons import Reason
from streamer.audio.ring import RingBuffer
from streamer.audio.sources import Source

MAX_LAG_SECONDS = 2.0
MAX_HOPS_PER_READ = 4  # A feed with a backlog catches up in batches, without starving others.
_MAX_UNREAD_SECONDS = 1.0


@dataclass(slots=True)
class FeedResult:
    feed: Feed
    patient_index: int
    estimates: list[Estimate] = field(default_factory=list)
    is_paused: bool = False  # If so, the estimates describe only the signal.
    has_audio: bool = False
    skipped_seconds: float = 0.0
    fault: Reason | None = None
    ended: Reason | None = None


class Feed:
    def __init__(self, bed: str, source: Source, model: Model, offset: float = 0.0) -> None:
        """`offset` is the bed's audio position when its previous source was detached."""
        self.bed, self.source, self._model, self._start_offset = bed, source, model, offset
        # The event loop writes these two, and the worker reads them.
        self.is_paused = False
        self.patient_index = 0  # A change resets the window, so that none spans two patients.
        self._window_patient_index: int | None = 0
        self._ring: RingBuffer | None = None
        self._analyzer: Analyzer | None = None
        self._lost_seconds = source.lost_seconds
        self._last_read_at = 0.0

    @property
    def offset(self) -> float:
        return self._analyzer.offset if self._analyzer else self._start_offset

    @property
    def is_ready(self) -> bool:
        """Whether a whole hop or a new stream is waiting."""
        rings = self.source.rings
        if len(rings) == 1 and rings[0] is self._ring:
            return self._ring.missing_frames <= 0
        return bool(rings)

    @property
    def is_overdue(self) -> bool:
        """Whether audio arrives so slowly that it would be stale before it completed a hop."""
        is_unread = time.monotonic() - self._last_read_at >= _MAX_UNREAD_SECONDS
        return is_unread and self._ring is not None and self._ring.unread_frames > 0

    def analyze(self) -> FeedResult:
        result = FeedResult(self, self.patient_index, is_paused=self.is_paused)
        try:
            self._read_streams(result)
        except Exception:
            self._window_patient_index = None  # The analyzer's state may be inconsistent.
            raise
        lost_seconds = self.source.lost_seconds
        result.skipped_seconds += lost_seconds - self._lost_seconds
        self._lost_seconds = lost_seconds
        return result

    def _read_streams(self, result: FeedResult) -> None:
        source = self.source
        fault, ended = source.get_fault(), source.end_reason  # First, as samples precede their end.
        if source.rings:
            ring, is_finished = source.rings[0], len(source.rings) > 1 or bool(fault or ended)
            self._read_ring(ring, result)
            if is_finished and not ring.unread_frames and not result.has_audio:
                analyzer = self._get_analyzer(ring)
                result.estimates += analyzer.flush()
                _request_next_hop(ring, analyzer)
                if len(source.rings) > 1:
                    source.rings.popleft()
                    return
        if not result.has_audio:
            result.fault, result.ended = fault, ended

    def _get_analyzer(self, ring: RingBuffer) -> Analyzer:
        if self._analyzer is None or ring is not self._ring:
            analyzer = Analyzer(self._model, ring.rate)
            analyzer.skip(self.offset)
            self._ring, self._analyzer = ring, analyzer
        return self._analyzer

    def _read_ring(self, ring: RingBuffer, result: FeedResult) -> None:
        analyzer, self._last_read_at = self._get_analyzer(ring), time.monotonic()
        analyzer.enable_inference(not result.is_paused)
        max_frames = round(MAX_HOPS_PER_READ * HOP_SECONDS * ring.rate)
        block, skipped_frames = ring.read(max_frames, MAX_LAG_SECONDS)
        result.has_audio = bool(len(block) or skipped_frames)
        result.skipped_seconds = skipped_frames / ring.rate
        if skipped_frames or self._window_patient_index != result.patient_index:
            self._window_patient_index = result.patient_index
            analyzer.skip((len(block) + skipped_frames) / ring.rate)
        else:
            result.estimates = analyzer.feed(block)
        _request_next_hop(ring, analyzer)


def _request_next_hop(ring: RingBuffer, analyzer: Analyzer) -> None:
    ring.request_frames(math.ceil(analyzer.seconds_to_next * ring.rate - 0.01))
