"""The feature matrices of a new model, from librosa."""

import librosa
import numpy as np

from streamer import SAMPLE_RATE
from streamer.analysis.mfcc import (
    CONTEXT_FRAMES,
    FRAME_SAMPLES,
    OVERLAP_SAMPLES,
    STRIDE_SAMPLES,
    WINDOW_FRAMES,
    Mfcc,
    normalize_energy,
)
from streamer.arrays import FloatArray

BAND_COUNT = 64
LOWEST_HZ, HIGHEST_HZ = 50, 7600
BAND_HZ = librosa.mel_frequencies(BAND_COUNT + 2, fmin=LOWEST_HZ, fmax=HIGHEST_HZ)[1:-1]
# Orthogonal cosines over the bands, from which smooth frequency responses are made.
SMOOTH_SHAPES = np.cos(np.outer(np.arange(1, 9), np.arange(BAND_COUNT) + 0.5) * np.pi / BAND_COUNT)


def make_mfcc() -> Mfcc:
    """Keep all 64 coefficients: the highest ones carry the harmonics, and so the pitch."""
    mel = librosa.filters.mel(
        sr=SAMPLE_RATE, n_fft=FRAME_SAMPLES, n_mels=BAND_COUNT, fmin=LOWEST_HZ, fmax=HIGHEST_HZ
    )
    dct = librosa.feature.mfcc(S=np.eye(BAND_COUNT), n_mfcc=BAND_COUNT)
    spreads = np.append(30 + 200 / (1 + np.arange(BAND_COUNT) / 2), 15)
    return Mfcc(*(np.ascontiguousarray(m, np.float32) for m in (mel.T, dct.T, 1 / spreads)))


def compute_clip_power(mfcc: Mfcc, samples: FloatArray) -> FloatArray:
    """Return the frames of mel power that the analyzer would make of a whole clip."""
    padding = (OVERLAP_SAMPLES, -len(samples) % STRIDE_SAMPLES)
    return mfcc.compute_mel_power(np.pad(samples.astype(np.float32), padding))


def compute_last_window(mfcc: Mfcc, samples: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the network's two inputs for the window that ends with `samples`."""
    frame_count = WINDOW_FRAMES + CONTEXT_FRAMES
    power = compute_clip_power(mfcc, samples)[-frame_count:]
    rows, energy_db = mfcc.compute_rows(np.pad(power, ((frame_count - len(power), 0), (0, 0))), 0.0)
    return rows, normalize_energy(energy_db[CONTEXT_FRAMES:])
