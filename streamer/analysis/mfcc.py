"""From samples to the network's input. Training calls the same functions."""

from dataclasses import dataclass

import numpy as np

from streamer.arrays import FloatArray

FRAME_SAMPLES = 512
STRIDE_SAMPLES = 320
FRAMES_PER_STEP = 8  # The trunk gives one vector for every 160 ms,
CONTEXT_FRAMES = 17  # for which it also looks at this many earlier frames.
STEPS_PER_HOP = 2
WINDOW_STEPS = 25
PAST_STEPS = WINDOW_STEPS - STEPS_PER_HOP
PAST_FRAMES = PAST_STEPS * FRAMES_PER_STEP
HOP_FRAMES = STEPS_PER_HOP * FRAMES_PER_STEP
HOP_ROWS = CONTEXT_FRAMES + HOP_FRAMES
PAST_HOPS = WINDOW_STEPS // STEPS_PER_HOP  # The earlier hops that have steps in a window,
PAST_ROWS = CONTEXT_FRAMES + PAST_HOPS * HOP_FRAMES  # and the rows that those steps come from.
WINDOW_FRAMES = WINDOW_STEPS * FRAMES_PER_STEP
HOP_SAMPLES = HOP_FRAMES * STRIDE_SAMPLES
OVERLAP_SAMPLES = FRAME_SAMPLES - STRIDE_SAMPLES

MIN_POWER = 1e-14
RANGE_DB = 70.0

_HANN = np.hanning(FRAME_SAMPLES + 1)[:-1].astype(np.float32)


@dataclass(frozen=True)
class Mfcc:
    """The matrices that a model was trained with."""

    mel: FloatArray  # (FFT bins, bands)
    dct: FloatArray  # (bands, coefficients)
    scales: FloatArray  # Evens out the coefficients' ranges, so that each makes good use of 8 bits.

    def compute_mel_power(self, samples: FloatArray) -> FloatArray:
        """Return (frames, bands) for every whole frame of contiguous float32 samples.

        Here and below, hops may be stacked along a first axis. Each is then multiplied by itself,
        so its rounding does not depend on how many there are.
        """
        return compute_power_spectra(samples) @ self.mel

    def compute_cepstra(self, power: FloatArray) -> FloatArray:
        """Return MFCC. Each frame has its own floor, so a door slam alters no other frame."""
        floor = power.max(axis=-1, keepdims=True) * np.float32(10 ** (-RANGE_DB / 10))
        result: FloatArray = to_decibels(np.maximum(power, floor)) @ self.dct
        return result

    def compute_rows(self, power: FloatArray, previous_db: float) -> tuple[FloatArray, FloatArray]:
        """Return rows that are the same at any level, and each frame's energy in dB.

        A row is a frame's MFCC less its energy, then the change in energy.
        """
        bands, coefficients = self.dct.shape
        energy = to_decibels(power.sum(axis=-1) + np.float32(bands * MIN_POWER))
        rows = np.empty((*energy.shape, coefficients + 1), np.float32)
        rows[..., :-1] = self.compute_cepstra(power)
        rows[..., 0] -= energy * np.float32(bands**0.5)
        change, flat_energy = rows.reshape(-1, coefficients + 1)[:, -1], energy.ravel()
        change[0] = flat_energy[0] - previous_db
        change[1:] = flat_energy[1:] - flat_energy[:-1]
        np.minimum(np.maximum(change, -24), 24, out=change)
        rows *= self.scales
        return rows, energy


def compute_power_spectra(samples: FloatArray) -> FloatArray:
    """Return (frames, FFT bins) for every whole frame of contiguous float32 samples."""
    count = (samples.shape[-1] - OVERLAP_SAMPLES) // STRIDE_SAMPLES
    shape = *samples.shape[:-1], count, FRAME_SAMPLES
    strides = *samples.strides[:-1], 4 * STRIDE_SAMPLES, 4
    frames = np.ndarray(shape, np.float32, samples, strides=strides)
    spectrum = np.fft.rfft(frames * _HANN)
    power: FloatArray = (spectrum.real**2 + spectrum.imag**2).astype(np.float32, copy=False)
    return power


def to_decibels(power: FloatArray) -> FloatArray:
    result: FloatArray = 10 * np.log10(np.maximum(power, np.float32(MIN_POWER)))
    return result


def normalize_energy(energy_db: FloatArray) -> FloatArray:
    """Return a window's frame energies relative to its loudest tenth, one row a step."""
    *window_counts, frame_count = energy_db.shape
    rank = frame_count * 9 // 10
    reference_db = np.partition(energy_db, rank)[..., rank, None] - 20
    relative = np.minimum(np.maximum((energy_db - reference_db) * np.float32(1 / 20), -1.5), 2)
    result: FloatArray = relative.reshape(*window_counts, -1, FRAMES_PER_STEP)
    return result
