"""The sound statistics of a night or a recording: bouts, coughs and the longest quiet."""

import bisect
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from streamer.protocol.messages import BACKGROUND_KINDS, BOUT_KINDS, Heard

_MIN_RATE_SECONDS = 600  # A shorter period is not extrapolated to an hourly rate.
_FAULT_DETECTION_SECONDS = 60  # A broken input can look like silence for this long.


class QuietIntervals:
    """Collects the intervals in which the bed was listening and detected no voice."""

    def __init__(self) -> None:
        self.intervals: list[tuple[float, float]] = []
        self._is_open = False

    def add_interval(
        self, start: float, end: float, tone: str, max_gap_seconds: float = 0.01
    ) -> None:
        """Add intervals in order. A gap of more than `max_gap_seconds` is downtime."""
        is_contiguous = self._is_open and start - self.intervals[-1][1] <= max_gap_seconds
        self._is_open = tone == "quiet"
        if self._is_open:
            self.intervals.append((self.intervals.pop()[0] if is_contiguous else start, end))
        elif tone == "fault" and is_contiguous:
            first, last = self.intervals.pop()
            self.intervals.append((first, max(first, last - _FAULT_DETECTION_SECONDS)))


@dataclass(frozen=True)
class SoundStatistics:
    bouts: Sequence[Heard]  # In order of time.
    listened_seconds: float  # The time during which bouts were logged.
    quiet_start_time: float
    quiet_seconds: float  # Of the longest stretch with neither a voice nor a bout.

    def get_bouts(self, what: str) -> list[Heard]:
        return [bout for bout in self.bouts if bout.what == what]

    def count_sounds(self, *kinds: str) -> int:
        return sum(bout.count for bout in self.bouts if bout.what in kinds)

    @property
    def kinds(self) -> list[str]:
        """The kinds that occurred, followed by any that only a newer monitor knows."""
        heard = {bout.what for bout in self.bouts}
        return [what for what in BOUT_KINDS if what in heard] + sorted(heard - set(BOUT_KINDS))

    @property
    def coughs_per_hour(self) -> float | None:
        if self.listened_seconds < _MIN_RATE_SECONDS:
            return None
        return round(3600 * self.count_sounds("cough") / self.listened_seconds, 1)


def compute_sound_statistics(
    bouts: Iterable[Heard], listened_seconds: float, quiet: QuietIntervals
) -> SoundStatistics:
    ordered = sorted(bouts, key=lambda bout: bout.time)
    foreground = [bout for bout in ordered if bout.what not in BACKGROUND_KINDS]
    starts = [bout.time for bout in foreground]
    ends = list(itertools.accumulate((bout.time + bout.seconds for bout in foreground), max))
    longest = (0.0, 0.0)
    for start, end in quiet.intervals:
        for index in range(bisect.bisect_right(ends, start), bisect.bisect_left(starts, end)):
            longest = max(longest, (starts[index] - start, start))
            start = ends[index]
        longest = max(longest, (end - start, start))
    return SoundStatistics(ordered, listened_seconds, longest[1], longest[0])
