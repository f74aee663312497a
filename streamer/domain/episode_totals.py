"""Accumulates the sound count, duration and peak level of an episode."""

from streamer.protocol.messages import NO_VALUES, Values
from streamer.rules import Finding

_MAX_LAG_SECONDS = 1.5  # The longest delay between a sound and its finding.


class EpisodeTotals:
    """A rule resets its own counts after a silence or a restart, while the episode continues."""

    def __init__(self, restored: Values = NO_VALUES, seconds: float = 0.0) -> None:
        self.seconds = seconds  # From the first sound to the last.
        numbers = {key: value for key, value in restored.items() if isinstance(value, int | float)}
        self._count = int(numbers.get("count", 0))
        self._level_db, self._above_db = numbers.get("level_db", -120), numbers.get("above_db", 0)
        self._previous: Finding | None = None

    def add_finding(self, finding: Finding, interval_seconds: float) -> Values:
        """Add a finding `interval_seconds` after the previous one. Return the alert's `values`."""
        previous, self._previous = self._previous, finding
        self.seconds = round(max(self.seconds + interval_seconds, finding.seconds), 3)
        self._count += finding.count
        if previous and _includes_previous(finding, previous, interval_seconds):
            self._count -= previous.count
        self._level_db = max(self._level_db, finding.level_db)
        self._above_db = max(self._above_db, finding.above_db)
        return {
            "count": max(self._count, 1),
            "seconds": max(round(self.seconds), 1),
            "level_db": round(self._level_db),
            "above_db": round(self._above_db),
        }


def _includes_previous(finding: Finding, previous: Finding, interval_seconds: float) -> bool:
    overlaps = finding.seconds >= previous.seconds + interval_seconds - _MAX_LAG_SECONDS
    return overlaps and finding.count >= previous.count
