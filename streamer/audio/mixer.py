"""Downmixes to mono so that a faulty channel cannot mask a voice."""

import math

import numpy as np
from numpy.typing import ArrayLike

from streamer.arrays import FloatArray
from streamer.audio.convert import to_float32

STEP_SECONDS = 0.16  # Half a hop, so that no estimate waits for the mixer.
_HISTORY_STEPS = 25
_SUSTAINED_STEPS = 6  # A cough or a breath is as spectrally flat as static, but shorter.
_FADE_SECONDS = 0.005
_VOICE_HZ = (150, 3600)

# Powers in the voice band relative to full scale, and power ratios.
_MIN_POWER = 10 ** (-85 / 10)
_HIGH_POWER = 10 ** (-50 / 10)
_EXTREME_POWER = 10 ** (-33 / 10)
_SIGNAL_RATIO = 10 ** (5 / 10)
_NOISE_RATIO = 10 ** (10 / 10)
_MASKING_RATIO = 10 ** (-35 / 10)

# Spectral flatness as median over mean: 0.7 for white noise and 0.4 for pink.
_FLAT, _VOICED = 0.25, 0.15

# Correlations between two channels.
_INVERT_BELOW, _REVERT_ABOVE, _REVERT_NOISE_ABOVE = -0.8, -0.5, 0.25


class Mixer:
    """Averages the channels, excluding any that is silent or carries only noise.

    A channel in opposite phase is inverted first. Mono passes through unchanged. Other input is
    mixed in fixed steps, so the output does not depend on the block sizes.
    """

    def __init__(self, rate: int) -> None:
        self._rate, self._step = rate, round(rate * STEP_SECONDS)
        self._buffer = np.zeros((0, 0), np.float32)  # (channels, frames), less than a step.
        self._weights: FloatArray | None = None
        self._weighter: _ChannelWeighter | None = None
        self._has_differed = False

    def __call__(self, samples: ArrayLike) -> FloatArray:
        """Accept the same `samples` as `to_float32`, and return the mono of each completed step."""
        block = to_float32(samples)
        if not len(block):
            return np.zeros(0, np.float32)
        if block.ndim == 1:
            return np.concatenate([self.flush(), block]) if self._weighter else block
        outputs = [self.flush() if block.shape[1] != len(self._buffer) else np.zeros(0, np.float32)]
        if self._weighter is None:
            self._weighter, self._buffer = _ChannelWeighter(block.shape[1], self._step), block[:0].T
        channels = np.concatenate([self._buffer, block.T], axis=1)
        complete = channels.shape[1] - channels.shape[1] % self._step
        for start in range(0, complete, self._step):
            outputs.append(self._mix_step(self._weighter, channels[:, start : start + self._step]))
        self._buffer = channels[:, complete:].copy()
        return np.concatenate(outputs)

    def get_required_input_seconds(self, seconds: float) -> float:
        """Return the seconds of input that are needed to produce `seconds` of output."""
        if self._weighter is None:
            return seconds
        steps = math.ceil(round(seconds / STEP_SECONDS, 6))
        return max(steps * self._step - self._buffer.shape[1], 0) / self._rate

    def flush(self) -> FloatArray:
        """End the stream, and return its last, partial step."""
        rest = np.zeros(0, np.float32)
        if self._weighter and self._buffer.size:
            rest = self._mix_step(self._weighter, self._buffer)
        self._buffer, self._weights, self._weighter = self._buffer[:, :0], None, None
        self._has_differed = False
        return rest

    def _mix_step(self, weighter: _ChannelWeighter, channels: FloatArray) -> FloatArray:
        channels = np.ascontiguousarray(channels)
        # A sound server duplicates a mono microphone to both channels, which needs no weighting.
        if not self._has_differed:
            first = channels[0].tobytes()
            self._has_differed = channels.tobytes() != first * len(channels)
            if not self._has_differed and first != bytes(len(first)):
                return channels[0]  # type: ignore[no-any-return]
        previous = self._weights
        # A partial step is too short to evaluate, so it reuses the previous weights if any.
        weights = previous
        if weights is None or channels.shape[1] == self._step:
            weights = weighter.compute_weights(channels)[:, None]
        mono: FloatArray = (channels * weights).sum(axis=0)
        if previous is not None and not np.array_equal(previous, weights):
            fade = np.linspace(1, 0, round(self._rate * _FADE_SECONDS), dtype=np.float32)
            difference = (channels[:, : len(fade)] * (previous - weights)).sum(axis=0)
            mono[: len(fade)] += fade * difference
        self._weights = weights
        return mono


class _ChannelWeighter:
    """Weights the channels by their last 4 s, including the current step."""

    def __init__(self, channels: int, step: int) -> None:
        self._step, self._count = step, 0
        self._band = slice(*(round(hz * STEP_SECONDS) for hz in _VOICE_HZ))
        self._signs = np.ones(channels, np.float32)
        # Circular buffers, with one row per step.
        self._is_nonzero = np.zeros((_HISTORY_STEPS, channels), bool)
        self._has_signal = np.zeros((_HISTORY_STEPS, channels), bool)
        self._power = np.zeros((_HISTORY_STEPS, channels))
        self._noise = np.zeros((_HISTORY_STEPS, channels))
        self._products = np.zeros((_HISTORY_STEPS, channels, channels))

    def compute_weights(self, channels: FloatArray) -> FloatArray:
        row, self._count = self._count % _HISTORY_STEPS, self._count + 1
        spectra = np.fft.rfft(channels.astype(float), self._step)[:, self._band]
        spectra *= 2**0.5 / self._step
        bins = spectra.real**2 + spectra.imag**2
        middle = bins.shape[1] // 2
        power = self._power[row] = bins.sum(axis=1)
        # The median lies between a voice's harmonics, so it measures noise even during speech.
        noise = self._noise[row] = np.partition(bins, middle)[:, middle] * bins.shape[1]
        flat, floor = noise > _FLAT * power, self._power[: self._count].min(axis=0)
        # A signal exceeds the floor and is not flat, unlike static and crackle.
        self._has_signal[row] = (power > np.maximum(_SIGNAL_RATIO * floor, _MIN_POWER)) & ~flat
        self._is_nonzero[row] = channels.any(axis=1)
        self._products[row] = (spectra @ spectra.conj().T).real
        nonzero = self._is_nonzero.any(axis=0)
        kept = nonzero & ~self._find_noise_channels(power, noise)
        if not kept.any():  # If there is only static, it must not become silence.
            kept |= nonzero
        self._update_signs(int(kept.argmax()))
        weights: FloatArray = self._signs * kept / np.float32(max(int(kept.sum()), 1))
        return weights

    def _find_noise_channels(self, power: FloatArray, noise: FloatArray) -> FloatArray:
        """Return a mask of the channels that have had no signal and would mask a cleaner one."""
        recent = np.arange(max(self._count - _SUSTAINED_STEPS, 0), self._count) % _HISTORY_STEPS
        sustained, minimum = self._noise[recent].min(axis=0), self._noise[: self._count].min(axis=0)
        peak, had_signal = self._power.max(axis=0), self._has_signal.any(axis=0)
        static = (noise > _FLAT * power) & (sustained > _HIGH_POWER)
        if had_signal.any():
            clean = np.where(had_signal, minimum, np.inf).argmin()
            masks = sustained > _MASKING_RATIO * peak[clean]
        else:  # The quieter channel may be the one with no microphone.
            clean = minimum.argmin()
            masks = static if peak[clean] > _MIN_POWER else static & (sustained > _EXTREME_POWER)
        # A voice that is present from the first step never exceeds the floor.
        voiced = ((noise < _VOICED * power) & (power > _HIGH_POWER)).any()
        noisier = sustained > _NOISE_RATIO * sustained[clean]
        is_noise: FloatArray = ~had_signal & ((masks & noisier) | (static & voiced))
        return is_noise

    def _update_signs(self, reference: int) -> None:
        """Invert the channels that oppose channel `reference`. Silence does not revert that."""
        signal_steps = self._has_signal.any(axis=1)
        if signal_steps.any():
            products = self._products[signal_steps].mean(axis=0)
            # Subtract each channel's noise, which would hide that a weak voice is inverted.
            powers = np.maximum(products.diagonal() - self._noise[: self._count].min(axis=0), 0)
            revert_above = _REVERT_ABOVE
        else:
            products = self._products.sum(axis=0)
            powers, revert_above = products.diagonal(), _REVERT_NOISE_ABOVE
        correlation = products[reference] / np.maximum(np.sqrt(powers * powers[reference]), 1e-30)
        opposed = correlation < np.where(self._signs < 0, revert_above, _INVERT_BELOW)
        self._signs = np.where(opposed, -1, 1).astype(np.float32)
