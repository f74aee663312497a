"""Learn this voice: samples a patient's normal speech, then offsets the bed's scores by it."""

from streamer.analysis import Estimate, Model
from streamer.analysis.labels import EMOTIONS
from streamer.analysis.voice import FULL_SECONDS, Voice, VoiceRefused, VoiceSample
from streamer.domain.state import LearntVoice
from streamer.protocol.messages import VoiceStatus

TIMEOUT_SECONDS = 180


class VoiceLearner:
    def __init__(self, model: Model, learnt: LearntVoice | None = None) -> None:
        self._model = model
        self._sample: VoiceSample | None = None
        self._deadline = 0.0
        self._refusal_code: str | None = None
        self._set_voice(learnt)

    @property
    def is_learning(self) -> bool:
        return self._sample is not None

    @property
    def status(self) -> VoiceStatus:
        progress = None
        if self._sample is not None:  # In steps of 5%, as each change sends a status message.
            progress = int(20 * self._sample.seconds / FULL_SECONDS) / 20
        is_learnt = self._voice is not None
        return VoiceStatus(learnt=is_learnt, progress=progress, refused=self._refusal_code)

    def start(self, elapsed: float) -> None:
        """Start a sample. An existing voice stays in use until the new one is accepted."""
        if not self._model.calibration.usual_scores:  # Fail before the sample is collected.
            raise VoiceRefused("old_model")
        self._sample, self._refusal_code = VoiceSample(self._model.calibration), None
        self._deadline = elapsed + TIMEOUT_SECONDS

    def cancel(self) -> None:
        self._sample = self._refusal_code = None

    def reset(self) -> None:
        self.cancel()
        self._set_voice(None)

    def process_estimate(self, estimate: Estimate) -> Estimate:
        """Add `estimate` to any sample, and return it adjusted for the learnt voice."""
        if self._sample is not None:
            self._sample.add(estimate)
            if self._sample.is_full:
                self._finish_sample(self._sample)
        return self._voice.apply(estimate, self._model.calibration) if self._voice else estimate

    def check_timeout(self, elapsed: float) -> bool:
        """Finish an incomplete sample at its deadline. Return whether that happened."""
        if self._sample is None or elapsed < self._deadline:
            return False
        self._finish_sample(self._sample)
        return True

    def _finish_sample(self, sample: VoiceSample) -> None:
        self._sample = None
        try:
            self._set_voice(LearntVoice(sample.compute_voice().shift, self._model.digest))
        except VoiceRefused as refusal:
            self._refusal_code = refusal.code

    def _set_voice(self, learnt: LearntVoice | None) -> None:
        if learnt and len(learnt.shift) != len(EMOTIONS):  # The stored state is corrupt.
            learnt = None
        self.learnt = learnt
        self._voice = Voice(learnt.shift) if learnt and learnt.model == self._model.digest else None
