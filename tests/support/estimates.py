"""Synthetic estimates, and fixed rule parameters, so that tests do not depend on a training run."""

from streamer.analysis import Estimate
from streamer.analysis.decision import SENSITIVITIES, RuleParameters
from streamer.analysis.labels import EMOTIONS
from streamer.analysis.scores import ClassScores

HOP_SECONDS = 0.32
STEP_LAG_SECONDS = 0.16  # The activity of a hop describes the time that is so much earlier.


def _create_speech(emotion, probability, distress):
    probabilities = dict.fromkeys(EMOTIONS, round((1 - probability) / 7, 4)) | {
        emotion: probability
    }
    fields = dict(emotion=emotion, confidence=probability, probabilities=probabilities)
    return dict(sound="speech", voice=1.0, speech=1.0, distress=distress, **fields)


SAD, CHAT = _create_speech("sad", 0.93, 0.95), _create_speech("neutral", 0.79, 0.09)
MOAN = dict(sound="wordless", voice=1.0, distress=0.95, cry=0.95)
SCREAM = MOAN | dict(cry=0.02, scream=0.95, level_db=-12)
DEAD = dict(level_db=-120, signal_fault="dead_input")
CLIPPED = dict(clipped=True)
# Long enough to alert at every sensitivity.
SUSTAINED_SECONDS, SCREAM_SECONDS = 16, 1.6


def _create_rule(weights, bias, baseline, *thresholds):
    return RuleParameters(
        weights, bias, baseline, dict(zip(SENSITIVITIES, thresholds, strict=True))
    )


DECISION = {
    "scream": _create_rule({"scream": 1}, 0, 0, 0.7, 0.5, 0.3),
    "speech": _create_rule({"distress": 1}, 0, 0.4, 2.5, 1.5, 1),
    "crying": _create_rule({"outcry": 1, "recent_body": -2}, 0, 0.3, 2.2, 1.5, 1.1),
    "calling": _create_rule({"word": 1, "duration": -5, "conversation": -8}, 2, 0.3, 4.2, 3.3, 2.6),
    "lone_call": _create_rule({"fear": 1}, 0, 0, 0.7, 0.5, 0.3),
}


def create_estimate(offset, level_db=None, clipped=False, is_event=False, **fields):
    """`fields` are those of `Estimate` and of `ClassScores`."""
    if level_db is None:  # A constant level would become the noise floor.
        level_db = -40 if "sound" not in fields or round(offset / HOP_SECONDS) % 10 == 1 else -32
    classes = ClassScores(*(fields.pop(name, 0.0) for name in ClassScores._fields))
    steps = dict(voice_steps=(float("sound" in fields),) * 2, event_steps=(float(is_event),) * 2)
    return Estimate(
        offset, level_db, clipped, **dict(band_db=level_db, classes=classes, **steps) | fields
    )
