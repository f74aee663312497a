"""Adapts the outputs of models of formats 1 and 2, which sites may have trained, to format 3."""

from collections import deque
from dataclasses import replace

from streamer.analysis.estimate import Estimate
from streamer.analysis.labels import EMOTIONS
from streamer.analysis.probability import sigmoid, softmax
from streamer.analysis.scores import ClassScores, Logits, Scores

_SOUNDS = ("none", "speech", "wordless")
_WORDLESS = ("pain", "distress", "fear", "sadness", "anger", "amusement", "relief", "neutral")
_FORMAT_1_OUTPUTS = {
    "emotion": EMOTIONS,
    "sound": _SOUNDS,
    "wordless": _WORDLESS,
    "scream": ("other", "scream"),
}
OUTPUTS_BY_FORMAT = {1: _FORMAT_1_OUTPUTS, 2: _FORMAT_1_OUTPUTS | {"cough": ("other", "cough")}}
# Format 1 did not name its outputs, and listed their classes in its layout.
FORMAT_1_CLASSES = {"emotions": [*EMOTIONS], "sounds": [*_SOUNDS], "wordless": [*_WORDLESS]}

_FLOOR_HOPS, _PEAK_HOPS = 60, 4
_INITIAL_FLOOR_DB = -60.0
_VOICE_MARGIN_DB, _EVENT_MARGIN_DB, _ECHO_DB = 1.5, 5.0, 12.0


def decode_legacy_scores(logits: Logits) -> Scores:
    _, speech, wordless = softmax(logits["sound"])
    *distress_kinds, amusement, relief, neutral = softmax(logits["wordless"])
    distress = sum(distress_kinds)
    scream = sigmoid(logits["scream"][1] - logits["scream"][0])
    if "cough" in logits:
        cough = sigmoid(logits["cough"][1] - logits["cough"][0])
    else:  # Format 1 saw screams only among cries, and so few that a low score is a strong sign.
        scream, cough = float(wordless * distress >= 0.8 and wordless * scream >= 0.05), 0.0
    cry = wordless * distress * (1 - scream) if wordless > speech else 0.0
    classes = ClassScores(
        speech, scream, cry, wordless * amusement, wordless * (relief + neutral), cough
    )
    return Scores(classes, wordless, distress, logits["emotion"])


class LevelActivity:
    """These networks have no activity output, so their sounds are cut by the voice band's level."""

    def __init__(self) -> None:
        self._levels = deque([_INITIAL_FLOOR_DB], maxlen=_FLOOR_HOPS)
        self._recent_levels: deque[float] = deque(maxlen=_PEAK_HOPS)

    def add_activity(self, estimate: Estimate) -> Estimate:
        self._levels.append(estimate.band_db)
        self._recent_levels.append(estimate.band_db)
        is_voice = estimate.voice >= 0.5
        margin_db = _VOICE_MARGIN_DB if is_voice else _EVENT_MARGIN_DB
        if estimate.band_db < max(
            min(self._levels) + margin_db, max(self._recent_levels) - _ECHO_DB
        ):
            return estimate
        if is_voice:
            return replace(estimate, voice_steps=(1.0, 1.0))
        return replace(estimate, event_steps=(1.0, 1.0))
