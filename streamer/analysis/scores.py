"""The network's outputs for one hop, as probabilities."""

from collections.abc import Mapping
from typing import NamedTuple

from streamer.analysis.probability import softmax

type Logits = Mapping[str, list[float]]
type Steps = tuple[float, float]


class ClassScores(NamedTuple):
    """The probability of each sound class in about the last second. The remainder is `other`."""

    speech: float = 0.0
    scream: float = 0.0
    cry: float = 0.0
    laugh: float = 0.0
    sigh: float = 0.0
    cough: float = 0.0
    sneeze: float = 0.0
    snore: float = 0.0
    animal: float = 0.0
    music: float = 0.0


class Scores(NamedTuple):
    classes: ClassScores
    wordless: float  # The probability of a wordless voice,
    wordless_distress: float  # and of distress if there is one.
    emotion_logits: list[float]
    # Older formats have none of these three.
    speech_distress: float | None = None
    voice_steps: Steps = (0.0, 0.0)
    event_steps: Steps = (0.0, 0.0)


def decode_scores(logits: Logits) -> Scores:
    classes = ClassScores._make(softmax(logits["sound_class"])[:-1])
    distress = classes.scream + classes.cry
    wordless = distress + classes.laugh + classes.sigh
    _, voice_steps, event_steps = zip(
        softmax(logits["first_step"]), softmax(logits["second_step"]), strict=True
    )
    return Scores(
        classes,
        wordless,
        distress / (wordless + 1e-12),
        logits["emotion"],
        softmax(logits["distress"])[1],
        voice_steps,
        event_steps,
    )
