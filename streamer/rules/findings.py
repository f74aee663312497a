"""What the rules report, and the tally of sounds behind a report."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

_MIN_PAUSE_SECONDS = 0.4  # A shorter pause does not make two sounds of one.


class Span(NamedTuple):
    """Where a sound lies in the stream, and its level."""

    start: float
    end: float
    level_db: float  # Of its loudest hop.
    above_db: float  # How far its voice band is above the noise floor.


@dataclass(frozen=True, slots=True)
class Finding:
    """A reason to alert, or to keep an alert's episode going."""

    cause: str
    count: int
    seconds: float  # From the first of these sounds to the last.
    level_db: float  # Of the loudest.
    above_db: float
    held: bool = False  # It was no louder than the visitors or the television.


@dataclass(frozen=True, slots=True)
class Bout:
    """Sounds of one kind that came close together."""

    what: str
    offset: float  # Of its start.
    seconds: float
    count: int
    level_db: float


class Tally:
    """Counts sounds, and restarts after a pause of `gap_seconds`."""

    def __init__(self, gap_seconds: float) -> None:
        self._gap_seconds = gap_seconds
        self.start = self.end = self._level_db = self._above_db = -inf
        self.count = 0

    def add(self, span: Span, count: int = 1) -> None:
        pause_seconds = span.start - self.end
        if pause_seconds >= self._gap_seconds:
            self.start, self.count, self._level_db, self._above_db = span.start, 0, -inf, -inf
        self.count += count - (pause_seconds < _MIN_PAUSE_SECONDS)
        self.end = max(self.end, span.end)
        self._level_db = max(self._level_db, span.level_db)
        self._above_db = max(self._above_db, span.above_db)

    def make_finding(self, cause: str) -> Finding:
        return Finding(cause, self.count, self._seconds, self._level_db, round(self._above_db, 1))

    def make_bout(self, what: str) -> Bout:
        return Bout(what, round(max(self.start, 0), 2), self._seconds, self.count, self._level_db)

    @property
    def _seconds(self) -> float:
        return round(self.end - max(self.start, 0), 2)
