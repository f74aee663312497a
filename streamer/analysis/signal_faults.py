"""Detects the signals that a broken input delivers, independently of the network."""

import functools
from collections import deque

import numpy as np
from numpy.typing import NDArray

from streamer import SAMPLE_RATE
from streamer.analysis.mfcc import HOP_SAMPLES, STRIDE_SAMPLES
from streamer.arrays import FloatArray

DEAD, FAINT, STUCK, HUM, STATIC = "dead_input", "faint_input", "stuck_input", "hum", "static"
DEAD_DB = -100.0  # A third of a 16-bit step. No working microphone is this quiet.
SPAN_HOPS = 4  # Long enough to resolve the harmonics of a buffer of 0.2 s that repeats.

_HISTORY_SPANS = 3  # One click can spoil two.
_SKIPPED_HOPS = 3 * SPAN_HOPS
_STEADY_DB = 4.0
_FAINT_DB = -89.0  # Just over one step.
_HALF_LSB = 2.0**-16
_SPAN = SPAN_HOPS * HOP_SAMPLES
_TAPER = np.blackman(_SPAN).astype(np.float32)
_TAPER *= np.float32((2 * _SPAN / (_TAPER @ _TAPER)) ** 0.5)  # So that the bins sum to the power.
_BLOCK_MEAN_WEIGHTS = np.full(HOP_SAMPLES // 4, 4 / HOP_SAMPLES, np.float32)
_BINS_PER_HZ = _SPAN / SAMPLE_RATE
_LOWEST_BIN = 4  # A DC offset fills those below.
_VOICE_BAND = slice(round(150 * _BINS_PER_HZ), round(4000 * _BINS_PER_HZ))
_HUM_BAND = slice(round(400 * _BINS_PER_HZ))
_MAINS_HZ = (50, 60, 100, 120)
_TONE_HZ, _DRIFT = 3.0, 0.004  # How far the taper spreads a tone, and the mains stray.

# Powers against full scale, and their ratios.
_NOISE_CHANGE = 2 - np.pi / 2  # The share of a noise's power by which two of its spectra differ.
_MIN_VARIATION, _MIN_VARIATION_SHARE = 10 ** (_FAINT_DB / 10), 10 ** (-50 / 10)
_MASKING_POWER = 10 ** (-32 / 10)
_STEADY = 10 ** (_STEADY_DB / 10)


class SignalFaultDetector:
    """Returns the fault of each hop of one stream. The caller decides how long a fault may last.

    The fine spectrum of any real sound, even a fan's or a fridge's, differs from one second to the
    next. That of a repeating buffer does not. Hum wanders with the mains, but has nothing between
    its harmonics.
    """

    def __init__(self) -> None:
        self._span = np.zeros((SPAN_HOPS, HOP_SAMPLES), np.float32)
        self._hop_count = 0  # Of the span that is being gathered; below 0, those to wait for it.
        self._levels = [0.0] * SPAN_HOPS
        self._healthy_span_count = 0
        self._spectra: deque[FloatArray] = deque(maxlen=_HISTORY_SPANS)
        self._span_fault: str | None = None

    def detect_fault(self, hop: FloatArray, level_db: float) -> str | None:
        if self._hop_count >= 0:
            self._span[self._hop_count], self._levels[self._hop_count] = hop, level_db
        self._hop_count += 1
        if self._hop_count == SPAN_HOPS:
            is_steady = max(self._levels) - min(self._levels) <= _STEADY_DB
            self._span_fault = self._classify_span(is_steady)
            self._healthy_span_count = (
                self._healthy_span_count + 1 if is_steady and not self._span_fault else 0
            )
            # The spectrum is most of what a quiet room costs. No click can have hidden a fault from
            # steady spans, so after those it can wait.
            self._hop_count = -_SKIPPED_HOPS if self._healthy_span_count > _HISTORY_SPANS else 0
        if level_db <= DEAD_DB or _is_mostly_flat(hop):
            return DEAD
        return FAINT if level_db <= _FAINT_DB else self._span_fault

    def _classify_span(self, is_steady: bool) -> str | None:
        # With no `norm`, numpy would work in float64, at twice the cost.
        spectrum = np.abs(np.fft.rfft(self._span.ravel() * _TAPER, norm="forward"))
        spectrum[:_LOWEST_BIN] = 0
        earlier = list(self._spectra)
        self._spectra.append(spectrum)
        power = _compute_power(spectrum)
        if not earlier or power <= _MIN_VARIATION:
            return None
        min_variation = max(_MIN_VARIATION, _MIN_VARIATION_SHARE * power)
        # A steady sound still matches after a click. A beep or a tick may also repeat exactly.
        compared = earlier if is_steady else earlier[-1:]
        is_hum = _is_hum(spectrum, power)
        if any(
            _compute_power(spectrum - other) / _NOISE_CHANGE <= min_variation for other in compared
        ):
            return HUM if is_hum else STUCK
        if is_hum and _compute_power_between_harmonics(spectrum) <= min_variation:
            return HUM
        in_band = _compute_power(spectrum[_VOICE_BAND])
        return STATIC if in_band >= _MASKING_POWER and self._is_static(in_band) else None

    def _is_static(self, in_band: float) -> bool:
        blocks = self._span.reshape(-1, len(_BLOCK_MEAN_WEIGHTS))
        centred = blocks - blocks.dot(_BLOCK_MEAN_WEIGHTS)[:, None]
        levels = sorted(map(_compute_power, centred))
        floor, median, mean = levels[0], levels[len(levels) // 2], sum(levels) / len(levels)
        # A bang adds to the mean, and to the band's power, but not to the median level.
        return 0 < median <= _STEADY * floor and in_band * median >= _MASKING_POWER * mean


def _compute_power(values: FloatArray) -> float:
    return float(values.dot(values))


def _is_mostly_flat(hop: FloatArray) -> bool:
    """Whether most frames are constant. A click must not hide a dead input."""
    # Few hops of a live input have many equal neighbours, and that is cheaper to see.
    steps = (hop[::STRIDE_SAMPLES] - hop[1::STRIDE_SAMPLES]).tolist()
    if sorted(map(abs, steps))[len(steps) // 2] >= _HALF_LSB:
        return False
    frames = hop.reshape(-1, STRIDE_SAMPLES)
    return bool(np.count_nonzero(np.ptp(frames, axis=1) < _HALF_LSB) > len(frames) / 2)


def _is_hum(spectrum: FloatArray, power: float) -> bool:
    if _compute_power(spectrum[_HUM_BAND]) <= 0.9 * power:
        return False
    strongest_hz = spectrum.argmax() / _BINS_PER_HZ
    return any(abs(strongest_hz - hz) < 2 for hz in _MAINS_HZ)


def _compute_power_between_harmonics(spectrum: FloatArray) -> float:
    return min(
        _compute_power(spectrum[bins]) / float(bins.mean())
        for bins in map(_find_bins_between_harmonics, (50, 60))
    )


@functools.cache
def _find_bins_between_harmonics(mains_hz: int) -> NDArray[np.bool_]:
    hz = np.fft.rfftfreq(_SPAN, 1 / SAMPLE_RATE)
    harmonic = np.rint(hz / mains_hz) * mains_hz
    is_between: NDArray[np.bool_] = abs(hz - harmonic) > _TONE_HZ + _DRIFT * np.minimum(
        harmonic, 1000
    )
    return is_between
