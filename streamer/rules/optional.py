"""A coughing fit, a sudden noise and any voice. These alert only on a bed that enables them."""

from collections import deque
from collections.abc import Collection
from math import inf

from streamer.rules.findings import Finding, Span, Tally

_FIT_COUGH_COUNT, _FIT_SECONDS = 8, 30.0
_QUIET_SECONDS = 60.0
_VOICE_KINDS = ("talk", "call", "cry", "scream", "laugh")


class OptionalRules:
    def __init__(self) -> None:
        self._coughs: deque[tuple[float, int]] = deque()  # (start, count)
        self._tallies = {cause: Tally(30) for cause in ("coughing", "noise", "voice")}
        self._last_voice_end = -inf

    def process_sound(
        self, what: str, span: Span, count: int, ongoing: Collection[str], first_offset: float
    ) -> Finding | None:
        """`first_offset` is that of the stream's first hop, from which the quiet counts."""
        if what == "cough":
            cause, is_enough = "coughing", self._count_coughs(span, count) >= _FIT_COUGH_COUNT
        elif what == "noise":
            cause, is_enough = "noise", True
        elif what in _VOICE_KINDS:
            quiet_seconds = span.start - max(self._last_voice_end, first_offset)
            cause, is_enough = "voice", quiet_seconds >= _QUIET_SECONDS
            self._last_voice_end = span.end
        else:
            return None
        tally = self._tallies[cause]
        tally.add(span, count)
        return tally.make_finding(cause) if is_enough or cause in ongoing else None

    def _count_coughs(self, span: Span, count: int) -> int:
        self._coughs.append((span.start, count))
        while span.end - self._coughs[0][0] > _FIT_SECONDS:
            self._coughs.popleft()
        return sum(count for _, count in self._coughs)
