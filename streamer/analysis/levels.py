"""The level of a hop, overall and in three bands."""

import math
from typing import NamedTuple

import numpy as np

from streamer.analysis.mfcc import HOP_SAMPLES
from streamer.arrays import FloatArray

FLOOR_DB = -120.0
_MIN_POWER = 10 ** (FLOOR_DB / 10)
_FULL_SCALE = 0.97
_SUM_WEIGHTS = np.ones(8, np.float32)  # Sums of so many samples keep what is below 1 kHz.
_MEAN_WEIGHTS = np.full(HOP_SAMPLES // len(_SUM_WEIGHTS), 1 / HOP_SAMPLES, np.float32)


def _make_band_basis(block_size: int = 128, degree: int = 4) -> FloatArray:
    """Return an orthonormal basis of the blocks of samples that lie from 250 to 4,000 Hz.

    It is the lower half of the DCT less the polynomials up to `degree`, which hold what is below
    250 Hz. It rejects 100 Hz by 30 dB, at a part of the cost of an FFT.
    """
    positions = (np.arange(block_size) + 0.5) / block_size
    polynomials = np.polynomial.legendre.legvander(2 * positions - 1, degree)
    cosines = np.cos(np.pi * np.outer(positions, np.arange(degree + 1, block_size // 2)))
    basis, _ = np.linalg.qr(np.hstack([polynomials, cosines]))
    return np.ascontiguousarray(basis[:, degree + 1 :], np.float32)


_BAND_BASIS = _make_band_basis()


class Levels(NamedTuple):
    db: float  # Against full scale.
    clipped: bool
    band_db: float  # From 250 to 4,000 Hz, against full scale.
    # On scales of their own: the band of a moan, and that of a whisper.
    low_db: float
    high_db: float


def measure_levels(hop: FloatArray, sample_count: int = HOP_SAMPLES) -> Levels:
    """Only the first `sample_count` samples count; the rest must equal their mean."""
    sums = hop.reshape(-1, len(_SUM_WEIGHTS)).dot(_SUM_WEIGHTS)
    centered = hop - sums.dot(_MEAN_WEIGHTS)
    db = _measure_db(centered, sample_count)
    return Levels(
        round(db, 1),
        db > -30 and _is_clipped(hop[:sample_count]),
        _measure_db(centered.reshape(-1, len(_BAND_BASIS)).dot(_BAND_BASIS).ravel(), sample_count),
        _measure_db(sums[1:] - sums[:-1], sample_count),
        _measure_db(hop[1:] - hop[:-1], sample_count),
    )


def _measure_db(signal: FloatArray, sample_count: int) -> float:
    return 10 * math.log10(float(signal.dot(signal)) / sample_count + _MIN_POWER)


def _is_clipped(hop: FloatArray) -> bool:
    return bool(np.count_nonzero(np.abs(hop) > _FULL_SCALE) > len(hop) / 100)
