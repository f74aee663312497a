"""The night's story: what each sound was, gathered into bouts."""

from collections import deque
from collections.abc import Collection, Mapping
from math import inf

from streamer.rules.findings import Bout, Span, Tally
from streamer.rules.sounds import Sound

_BOUT_GAP_SECONDS = 9.6  # A bout is reported within 10 s of its last sound.
_MIN_SCORE, _MIN_WEIGHT = 0.5, 0.3
_MIN_BOUT_SIZES = {"snore": 3}  # One such sound is too often something else.
_SECONDS_PER_COUGH = 0.45
# A noise is this far above the noise floor, and this far above every event for so long before it.
_NOISE_DB, _SUDDEN_DB, _SUDDEN_SECONDS = 30.0, 10.0, 30.0


def classify_voice(
    sound: Sound, weights: Mapping[str, float], causes: Collection[str]
) -> str | None:
    """`weights` is the sound's evidence by rule, and `causes` are the findings that it gave."""
    cry_weight, call_weight = weights["crying"], weights["calling"]
    if "crying" in causes or ("calling" not in causes and _is_cry(sound, cry_weight, call_weight)):
        return "cry"
    if "calling" in causes or call_weight >= _MIN_WEIGHT:
        return "call"
    sounds = {hop.sound for hop in sound.hops}
    if sound.classes.laugh >= _MIN_SCORE and "wordless" in sounds:
        return "laugh"
    return "talk" if sound.classes.speech >= _MIN_SCORE and "speech" in sounds else None


def _is_cry(sound: Sound, cry_weight: float, call_weight: float) -> bool:
    return cry_weight >= _MIN_WEIGHT and (
        cry_weight >= call_weight or sound.classes.speech < _MIN_SCORE
    )


class Story:
    def __init__(self) -> None:
        self._open_bouts: dict[str, Tally] = {}
        self._recent_spans: deque[Span] = deque()

    def classify_event(self, sound: Sound) -> tuple[str, int] | None:
        """Return what a sound that is no voice was, and how many it holds."""
        span, classes, recent = sound.span, sound.classes, self._recent_spans
        while recent and span.start - recent[0].end > _SUDDEN_SECONDS:
            recent.popleft()
        is_sudden = all(span.level_db >= other.level_db + _SUDDEN_DB for other in recent)
        recent.append(span)
        if classes.cough >= _MIN_SCORE:
            return "cough", max(round(sound.active_seconds / _SECONDS_PER_COUGH), 1)
        for what, score in ("snore", classes.snore), ("animal", classes.animal):
            if score >= _MIN_SCORE:
                return what, 1
        is_object = sum(classes) < _MIN_SCORE
        return ("noise", 1) if is_object and is_sudden and span.above_db >= _NOISE_DB else None

    def add_sound(self, what: str, span: Span, count: int) -> None:
        self._open_bouts.setdefault(what, Tally(inf)).add(span, count)

    def pop_ended_bouts(self, offset: float) -> list[Bout]:
        if not self._open_bouts:
            return []
        ended = [
            w for w, tally in self._open_bouts.items() if offset - tally.end > _BOUT_GAP_SECONDS
        ]
        bouts = [self._open_bouts.pop(what).make_bout(what) for what in ended]
        return [bout for bout in bouts if bout.count >= _MIN_BOUT_SIZES.get(bout.what, 1)]
