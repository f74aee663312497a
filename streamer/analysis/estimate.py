"""What one hop says about the voice, and how the network's scores become that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from streamer.analysis.alarm_bursts import AlarmBurst
from streamer.analysis.labels import DISTRESS_EMOTIONS, EMOTIONS
from streamer.analysis.levels import Levels
from streamer.analysis.probability import softmax
from streamer.analysis.scores import ClassScores, Scores, Steps

# A likely cry or scream opens the gate, however strictly that is calibrated.
_MIN_OUTCRY, _MIN_SCREAM = 0.35, 0.5
_NO_SOUND = ClassScores()


@dataclass(frozen=True)
class Calibration:
    """How to read the network's outputs. Training chooses these on its dev split."""

    temperature: float = 1.0
    min_confidence: float = 0.5
    min_speech: float = 0.5
    min_wordless: float = 0.5
    usual_scores: tuple[float, ...] = ()  # What a `VoiceSample` gives for most people's talk.


@dataclass(frozen=True, slots=True)
class Estimate:
    offset: float  # Seconds of audio up to the window's end.
    level_db: float  # Of the hop, against full scale.
    clipped: bool  # Over 1% of the hop's samples are at full scale.
    band_db: float  # The level from 250 to 4,000 Hz.
    signal_fault: str | None = None  # See signal_faults.py.
    sound: str = "none"
    voice: float = 0.0  # The probability of speech or a wordless voice.
    emotion: str | None = None
    confidence: float | None = None
    distress: float | None = None
    probabilities: dict[str, float] | None = None
    # The rest is for the alert rules, and is set even where `sound` is `none`.
    classes: ClassScores = _NO_SOUND
    # The probabilities that a voice, and that another distinct sound, is active in each of two
    # steps of 160 ms. The second step ends one step before the hop does.
    voice_steps: Steps = (0.0, 0.0)
    event_steps: Steps = (0.0, 0.0)
    alarm_burst: AlarmBurst | None = None  # Of a smoke or carbon monoxide alarm, about 4 s ago.

    @property
    def scream(self) -> float:
        return self.classes.scream

    @property
    def cough(self) -> float:
        return self.classes.cough

    @property
    def is_outcry(self) -> bool:
        """Whether clients see this hop as wordless distress."""
        return self.sound == "wordless" and (self.distress or 0) >= 0.5


def make_estimate(
    scores: Scores,
    calibration: Calibration,
    offset: float,
    levels: Levels,
    signal_fault: str | None,
) -> Estimate:
    classes, wordless = scores.classes, scores.wordless
    voice = round(classes.speech + wordless, 4)
    sound, emotion, confidence, distress, probabilities = "none", None, None, None, None
    if classes.scream >= _MIN_SCREAM:
        sound, distress = "wordless", round(max(scores.wordless_distress, classes.scream), 4)
    elif wordless > classes.speech:
        if voice >= calibration.min_wordless or classes.cry + classes.scream >= _MIN_OUTCRY:
            sound, distress = "wordless", round(scores.wordless_distress, 4)
    elif voice >= calibration.min_speech:
        sound = "speech"
        probabilities = compute_emotion_probabilities(
            scores.emotion_logits, calibration.temperature
        )
        emotion, confidence = choose_emotion(probabilities, calibration.min_confidence)
        if scores.speech_distress is None:
            distress = sum_distress_emotions(probabilities)
        else:
            distress = round(scores.speech_distress, 4)
    return Estimate(
        offset,
        levels.db,
        levels.clipped,
        levels.band_db,
        signal_fault,
        sound,
        voice,
        emotion,
        confidence,
        distress,
        probabilities,
        classes,
        scores.voice_steps,
        scores.event_steps,
    )


def compute_emotion_probabilities(
    logits: Sequence[float], temperature: float = 1.0
) -> dict[str, float]:
    values = softmax(logits, temperature)
    return {name: round(value, 4) for name, value in zip(EMOTIONS, values, strict=True)}


def sum_distress_emotions(probabilities: Mapping[str, float]) -> float:
    return min(round(sum([probabilities[name] for name in DISTRESS_EMOTIONS]), 4), 1.0)


def choose_emotion(
    probabilities: dict[str, float], min_confidence: float
) -> tuple[str | None, float]:
    """Return the most probable emotion, or None if below `min_confidence`, and its probability."""
    name = max(probabilities, key=probabilities.__getitem__)
    return name if probabilities[name] >= min_confidence else None, probabilities[name]
