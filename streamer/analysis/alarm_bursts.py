"""Finds the bursts of a smoke or carbon monoxide alarm in the spectra that the MFCC needs anyway.

Every test compares levels within one burst, so none depends on a noise floor, and the gain matters
only when the input clips.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from streamer import SAMPLE_RATE
from streamer.analysis.alarm_patterns import (
    EXPONENT,
    FOUR_PULSES,
    FRAME_SECONDS,
    HISTORY_HOPS,
    LEAD_HOPS,
    THREE_PULSES,
    Alignment,
)
from streamer.analysis.mfcc import FRAME_SAMPLES, HOP_FRAMES
from streamer.arrays import FloatArray

_BIN_HZ = SAMPLE_RATE / FRAME_SAMPLES
_BANDS_HZ = ((468, 572), (2750, 3750))  # A sounder of 520 Hz, within 10%, and a piezoelectric one.
_CENTER_BINS = np.concatenate(
    [np.arange(round(low / _BIN_HZ), round(high / _BIN_HZ) + 1) for low, high in _BANDS_HZ]
)
_KEPT_BINS = np.unique(_CENTER_BINS[:, None] + np.arange(-4, 5))
_TOTAL_WEIGHTS = (np.arange(FRAME_SAMPLES // 2 + 1) * _BIN_HZ >= 250).astype(np.float32)[:, None]
_FULL_SCALE_POWER = 3 * FRAME_SAMPLES**2 / 16  # Of a tone with an RMS of 1, in a Hann window.
_MIN_POWER = 1e-12
_SILENT_HOP = np.zeros((HOP_FRAMES, len(_KEPT_BINS) + 1), np.float32)

_ONSET_PROMINENCE, _ONSET_RISE = 4.0, 4.0  # Ratios of power.
_MIN_PROMINENCE_DB, _MAX_RISE_RATIO = 8.0, 10.0
_MAX_SPREAD_DB, _MAX_SAG_DB = 8.0, 14.0  # Between pulses, and within them.
_PULSE_START, _PULSE_LENGTH = 0.07, 0.34  # In periods: the part that any alignment covers.
_MAX_PITCH_RANGE = 0.04  # Of the frequency. The harmonics of a voice wander further.
_CLIPPING_DB = -6.0  # Above it, reverberation can saturate the input between pulses.
# The minimum modulation and periodicity of four pulses. Clipping reduces both.
_PULSE_THRESHOLDS, _CLIPPED_PULSE_THRESHOLDS = (0.08, 0.5), (0.003, 0.4)


class AlarmBurst(NamedTuple):
    pulse_count: int
    frequency_hz: float
    start: float  # In seconds of the stream.
    end: float
    level_db: float  # Of the tone, against full scale.
    above_db: float  # How far the tone is above the frequencies beside it.


def _make_selector(*offsets: int) -> FloatArray:
    """Return the matrix that averages the bins at `offsets` from each center bin."""
    is_selected = np.isin(_KEPT_BINS[:, None] - _CENTER_BINS, offsets)
    return np.pad(is_selected / len(offsets), ((0, 1), (0, 0))).astype(np.float32)


_CENTER, _TONE, _SIDES = _make_selector(0), _make_selector(-1, 0, 1), _make_selector(-4, -3, 3, 4)
_TONE_BIN_COUNT = 3
_MAIN_LOBE, _COLUMN_HZ = _make_selector(-2, -1, 0, 1, 2), np.append(_KEPT_BINS * _BIN_HZ, 0)
_PEAK_EXCESS = _CENTER - _ONSET_PROMINENCE * _SIDES
_FRAME_WEIGHTS = np.ones(HOP_FRAMES, np.float32)


def select_alarm_power(spectra: FloatArray) -> FloatArray:
    """Reduce each frame's power spectrum to the bins around an alarm's tone, then the total."""
    return np.concatenate([spectra.take(_KEPT_BINS, axis=-1), spectra @ _TOTAL_WEIGHTS], axis=-1)


class AlarmBurstDetector:
    def __init__(self) -> None:
        self._hops = deque([_SILENT_HOP] * HISTORY_HOPS, HISTORY_HOPS)
        self._had_burst = False

    def detect_burst(self, power: FloatArray | None, offset: float) -> AlarmBurst | None:
        """Return the burst that began about 4 s before the hop that ends at `offset`, if one did.

        `power` is from `select_alarm_power`, or None if the hop did not open the energy gate.
        """
        self._hops.append(_SILENT_HOP if power is None else power)
        # The starts of two successive hops overlap, so both may match one burst.
        if self._had_burst or self._hops[LEAD_HOPS] is _SILENT_HOP:
            self._had_burst = False
            return None
        for center_index in self._find_onsets():
            if burst := _match_patterns(np.concatenate(self._hops), center_index, offset):
                self._had_burst = True
                return burst
        return None

    def _find_onsets(self) -> list[int]:
        """Return the indices in `_CENTER_BINS` of the tones that begin after `LEAD_HOPS`."""
        spectrum = _FRAME_WEIGHTS.dot(self._hops[LEAD_HOPS])
        (indices,) = (spectrum.dot(_PEAK_EXCESS) > 0).nonzero()
        if not len(indices):
            return []
        levels = spectrum.dot(_CENTER).tolist()
        earlier = _FRAME_WEIGHTS.dot(self._hops[LEAD_HOPS - 2]).dot(_CENTER).tolist()
        return [
            index
            for index in indices.tolist()
            if levels[index] > _ONSET_RISE * earlier[index]
            and levels[index] == max(levels[max(index - 1, 0) : index + 2])
        ]


def _match_patterns(power: FloatArray, center_index: int, offset: float) -> AlarmBurst | None:
    """`power` has the frames of `HISTORY_HOPS` hops, which end at `offset`."""
    tone_power = power.dot(_TONE[:, center_index])
    envelope = tone_power**EXPONENT
    for pattern in THREE_PULSES, FOUR_PULSES:
        if not (alignment := pattern.find_alignment(envelope)):
            continue
        levels, _ = alignment.compute_means(envelope)
        sides, _ = alignment.compute_means(power.dot(_SIDES[:, center_index]) ** EXPONENT)
        above_db = _to_decibels(levels.mean()) - _to_decibels(sides.mean())
        spread_db = _to_decibels(levels.max() / levels.min())
        if above_db < _MIN_PROMINENCE_DB or spread_db > _MAX_SPREAD_DB:
            continue
        frequencies_hz = _measure_frequencies(power, center_index, alignment)
        if np.ptp(frequencies_hz) > _MAX_PITCH_RANGE * frequencies_hz.mean():
            continue
        pulse_power = _TONE_BIN_COUNT * alignment.compute_means(tone_power)[0].mean()
        level_db = 10 * math.log10(pulse_power / _FULL_SCALE_POWER)
        if pattern is THREE_PULSES:
            # If the whole spectrum rises far more than the tone, that is a lower beep's harmonic.
            total_on, total_off = map(np.median, alignment.compute_means(power[:, -1]))
            is_harmonic = total_on - total_off > _MAX_RISE_RATIO * pulse_power
            is_match = not is_harmonic and _is_sustained(envelope, alignment)
        else:
            is_match = _is_pulsed(envelope[alignment.start_frame :], level_db > _CLIPPING_DB)
        if is_match:
            start = offset - (len(power) - alignment.start_frame) * FRAME_SECONDS
            end = start + (pattern.pulse_count - 0.5) * alignment.period * FRAME_SECONDS
            return AlarmBurst(
                pattern.pulse_count,
                round(float(np.median(frequencies_hz)), 1),
                round(start, 2),
                round(end, 2),
                round(level_db, 1),
                round(above_db, 1),
            )
    return None


def _measure_frequencies(power: FloatArray, center_index: int, alignment: Alignment) -> FloatArray:
    """Return the tone's frequency in each interval that is on, as the centroid of its main lobe."""
    lobe = _MAIN_LOBE[:, center_index]
    total, _ = alignment.compute_means(power.dot(lobe))
    moment, _ = alignment.compute_means(power.dot(lobe * _COLUMN_HZ))
    return moment / total


def _is_sustained(envelope: FloatArray, alignment: Alignment) -> bool:
    """Whether the three pulses are level on average, unlike a short beep and its echo."""
    envelope, period = envelope[alignment.start_frame :], alignment.period
    starts = np.rint((np.arange(THREE_PULSES.pulse_count) + _PULSE_START) * period).astype(int)
    shape = envelope[starts[:, None] + np.arange(round(_PULSE_LENGTH * period))].mean(axis=0)
    return _to_decibels(shape.max()) - _to_decibels(shape.min()) <= _MAX_SAG_DB


def _is_pulsed(envelope: FloatArray, is_clipped: bool) -> bool:
    """Whether `envelope` begins with four periods of one shape, whatever a room has made that."""
    min_modulation, min_periodicity = _CLIPPED_PULSE_THRESHOLDS if is_clipped else _PULSE_THRESHOLDS
    for period in FOUR_PULSES.periods:
        starts = np.rint(np.arange(FOUR_PULSES.pulse_count) * period).astype(int)
        pulses = envelope[starts[:, None] + np.arange(int(period))]
        pulses = pulses / (pulses.mean(axis=1, keepdims=True) + _MIN_POWER)
        shared_variance = pulses.mean(axis=0).var()
        if shared_variance >= max(min_modulation**2, min_periodicity * pulses.var()):
            return True
    return False


def _to_decibels(level: float) -> float:
    """`level` is that of an envelope, or a ratio of two."""
    return 10 / EXPONENT * math.log10(level + _MIN_POWER)
