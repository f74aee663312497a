"""Learn this voice: how one patient's ordinary talk differs from most people's."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from streamer.analysis.analyzer import HOP_SECONDS
from streamer.analysis.estimate import (
    Calibration,
    Estimate,
    choose_emotion,
    compute_emotion_probabilities,
    sum_distress_emotions,
)
from streamer.analysis.labels import DISTRESS_EMOTIONS, EMOTIONS
from streamer.analysis.probability import logit, sigmoid
from streamer.errors import TonewatchError

FULL_SECONDS, MIN_SECONDS = 30.0, 15.0
_SHRINKAGE = 0.75  # A sample also depends on its moment and its words, so only a part counts.
_DISTRESS_BONUS = 0.5  # A learnt voice gives fewer false alerts, which are traded for recall.
_MAX_SHIFT = 1.5  # No sample may explain real distress away.
_MAX_DISTRESS = 0.45  # About one in a hundred samples of ordinary talk has a higher mean.
_MIN_PROBABILITY = 1e-3

_REASONS = {
    "too_short": f"the sample holds under {MIN_SECONDS:.0f} s of speech; give about 30 s of talk",
    "distressed": "the sample sounds distressed; take another when the patient is at ease",
    "old_model": "this model is too old to learn a voice; use the shipped one, or fine-tune it",
}


class VoiceRefused(TonewatchError):
    def __init__(self, code: str) -> None:
        super().__init__(_REASONS[code])
        self.code = code


@dataclass(frozen=True)
class Voice:
    """One number for each emotion. They hold for one model, and nobody can be known by them."""

    shift: tuple[float, ...]

    def apply(self, estimate: Estimate, calibration: Calibration) -> Estimate:
        """Return the estimate as it is for this patient. Only speech is altered."""
        if estimate.probabilities is None:
            return estimate
        pairs = zip(estimate.probabilities.values(), self.shift, strict=True)
        probabilities = compute_emotion_probabilities(
            [math.log(p + 1e-5) + shift for p, shift in pairs]
        )
        emotion, confidence = choose_emotion(probabilities, calibration.min_confidence)
        # The distress output moves by as much as the odds of the three distress emotions do.
        before, after = map(sum_distress_emotions, (estimate.probabilities, probabilities))
        distress = sigmoid(
            logit(estimate.distress or 0, _MIN_PROBABILITY)
            + logit(after, _MIN_PROBABILITY)
            - logit(before, _MIN_PROBABILITY)
        )
        return replace(
            estimate,
            probabilities=probabilities,
            emotion=emotion,
            confidence=confidence,
            distress=round(distress, 4),
        )


class VoiceSample:
    """Running sums over a patient's ordinary talk. Give it estimates that no voice has shifted."""

    def __init__(self, calibration: Calibration) -> None:
        self._usual = calibration.usual_scores
        self._sums = [0.0] * len(EMOTIONS)
        self._speech_hops = self._voice_hops = 0
        self._distress = 0.0

    @property
    def seconds(self) -> float:
        """How much speech has been heard."""
        return self._speech_hops * HOP_SECONDS

    @property
    def is_full(self) -> bool:
        return self.seconds >= FULL_SECONDS

    @property
    def scores(self) -> list[float]:
        """The mean logarithm of each emotion's probability."""
        return [total / max(self._speech_hops, 1) for total in self._sums]

    def add(self, estimate: Estimate) -> None:
        if estimate.distress is not None:
            self._voice_hops += 1
            self._distress += estimate.distress
        if estimate.probabilities is not None:
            self._speech_hops += 1
            for index, probability in enumerate(estimate.probabilities.values()):
                self._sums[index] += math.log(probability + _MIN_PROBABILITY)

    def compute_voice(self) -> Voice:
        """Return what was learnt, or raise `VoiceRefused`."""
        if not self._usual:
            raise VoiceRefused("old_model")
        is_long_enough = self._voice_hops * HOP_SECONDS >= MIN_SECONDS
        if is_long_enough and self._distress / self._voice_hops > _MAX_DISTRESS:
            raise VoiceRefused("distressed")
        if self.seconds < MIN_SECONDS:
            raise VoiceRefused("too_short")
        return Voice(tuple(map(_compute_shift, EMOTIONS, self._usual, self.scores, strict=True)))


def learn_voice(estimates: Iterable[Estimate], calibration: Calibration) -> Voice:
    """Learn a voice from the start of a recording, as a live bed would."""
    sample = VoiceSample(calibration)
    for estimate in estimates:
        sample.add(estimate)
        if sample.is_full:
            break
    return sample.compute_voice()


def _compute_shift(emotion: str, usual: float, own: float) -> float:
    shift = min(max(_SHRINKAGE * (usual - own), -_MAX_SHIFT), _MAX_SHIFT)
    return round(shift + _DISTRESS_BONUS if emotion in DISTRESS_EMOTIONS else shift, 2)
