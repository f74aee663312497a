"""The level of any ongoing talk or programme, which Visitors or TV holds back."""

from collections import deque
from math import inf
from typing import NamedTuple

from streamer.analysis import Estimate

_BLOCK_HOPS = 16
_MIN_PROGRAMME_HOPS = 6  # Of a block. A call or a moan fills fewer, and so is never a programme.
_HISTORY_BLOCKS = 18  # About 90 s.
_SAME_SOURCE_DB = 5.0
_MIN_DISTRESS = 0.55
_CALM_RATIO = 2  # A source is a programme while it has so many calm blocks for each distressed one.


class _Block(NamedTuple):
    level_db: float
    is_distressed: bool


class ProgrammeTracker:
    """Only speech, laughter and music count, and only while most of it is calm.

    So snoring never becomes the background, and distress that goes on ends it.
    """

    def __init__(self) -> None:
        self.level_db = -inf
        self._hop_count = 0
        self._hops: list[tuple[float, float]] = []  # (level, distress) of this block's programme.
        self._blocks: deque[_Block | None] = deque(maxlen=_HISTORY_BLOCKS)

    def update(self, estimate: Estimate) -> None:
        classes = estimate.classes
        if estimate.voice + classes.music - classes.sigh >= 0.5:
            self._hops.append((estimate.band_db, estimate.distress or 0))
        self._hop_count += 1
        if self._hop_count == _BLOCK_HOPS:
            self._blocks.append(self._summarize_block())
            self._hop_count, self._hops = 0, []
            self.level_db = self._find_level()

    def _summarize_block(self) -> _Block | None:
        if len(self._hops) < _MIN_PROGRAMME_HOPS:
            return None
        level_db, _ = sorted(self._hops)[-_MIN_PROGRAMME_HOPS]
        scores = [distress for db, distress in self._hops if db >= level_db - _SAME_SOURCE_DB]
        return _Block(level_db, sum(scores) / len(scores) >= _MIN_DISTRESS)

    def _find_level(self) -> float:
        """Return the highest level at which the blocks are mostly calm."""
        blocks = [block for block in self._blocks if block]
        for level_db, is_distressed in sorted(blocks, reverse=True):
            if not is_distressed:
                flags = [
                    b.is_distressed for b in blocks if abs(b.level_db - level_db) <= _SAME_SOURCE_DB
                ]
                if flags.count(False) >= _CALM_RATIO * flags.count(True):
                    return level_db
        return -inf
