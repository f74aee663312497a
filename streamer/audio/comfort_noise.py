"""Keeps the silence of a camera's noise gate from being classified as a dead input."""

import numpy as np

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray

MIN_SILENCE_SECONDS = 0.9  # A shorter one is packet loss.
MAX_SOUND_SECONDS = 30  # After a longer one, silence could as well be a mute switch.
MIN_GATE_CYCLES = 3
MAX_UNBROKEN_SOUND_SECONDS = 300  # After a longer sound, the gate counts as turned off.
MAX_SILENCE_SECONDS = 12 * 3600
_FRAME_SAMPLES = SAMPLE_RATE // 50
_SILENT_RANGE = 20 / 32768  # A-law has no zero, and encodes silence as +8 or -8.
_NOISE_AMPLITUDE = np.float32(10 ** (-80 / 20))


class ComfortNoise:
    """Adds faint noise to digital silence, once the input has shown that it has a noise gate.

    The evidence is `MIN_GATE_CYCLES` consecutive short sounds, each between two silences. It
    expires after `MAX_SILENCE_SECONDS` of silence or `MAX_UNBROKEN_SOUND_SECONDS` of sound.
    """

    def __init__(self) -> None:
        self.has_gate = False
        self._cycle_count = 0
        self._silence_seconds = 0.0
        self._sound_seconds = 0.0  # Since the last silence of `MIN_SILENCE_SECONDS`.
        self._has_seen_silence = False
        self._random = np.random.default_rng()

    def process_block(self, block: FloatArray, received_fraction: float = 1.0) -> FloatArray:
        """`block` is (frames, channels) at `SAMPLE_RATE`.

        `received_fraction` of it came from the camera. The rest is silence that replaces lost
        packets, which is no evidence of a gate.
        """
        seconds = len(block) / SAMPLE_RATE
        if received_fraction > 0:
            if _measure_sound_fraction(block) >= received_fraction / 2:
                self._count_sound(seconds)
                return block
            self._count_silence(seconds)
        if not self.has_gate:
            return block
        noise = self._random.standard_normal((len(block), 1), np.float32) * _NOISE_AMPLITUDE
        result: FloatArray = block + noise
        return result

    def _count_sound(self, seconds: float) -> None:
        self._silence_seconds = 0.0
        self._sound_seconds += seconds
        if self._sound_seconds > MAX_SOUND_SECONDS:
            self._cycle_count = 0
        if self._sound_seconds > MAX_UNBROKEN_SOUND_SECONDS:
            self.has_gate = False

    def _count_silence(self, seconds: float) -> None:
        self._silence_seconds += seconds
        if self._silence_seconds < MIN_SILENCE_SECONDS:
            return
        # One block of sound could be a click.
        if self._has_seen_silence and seconds < self._sound_seconds <= MAX_SOUND_SECONDS:
            self._cycle_count += 1
            if self._cycle_count >= MIN_GATE_CYCLES:
                self.has_gate = True
        if self._silence_seconds >= MAX_SILENCE_SECONDS:
            self.has_gate, self._cycle_count = False, 0
        self._sound_seconds, self._has_seen_silence = 0.0, True


def _measure_sound_fraction(block: FloatArray) -> float:
    frame_count = len(block) // _FRAME_SAMPLES
    frames = block[: frame_count * _FRAME_SAMPLES].reshape(frame_count, -1)
    return float(np.mean(np.ptp(frames, axis=1) > _SILENT_RANGE))
