"""Synthetic snores: the corpora have few real ones, and a snore is easily taken for a groan."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import signal

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from training.augment.sampling import draw_item, draw_log_uniform
from training.augment.signals import (
    apply_low_pass,
    apply_resonances,
    change_speed,
    make_drift,
    make_envelope,
    normalize_rms,
)
from training.augment.spectral_envelopes import apply_vocal_tract, flatten_spectrum

_MIN_FRAGMENT_SAMPLES = SAMPLE_RATE // 6


def make_snore(
    rng: Generator, snores: Sequence[FloatArray], voices: Sequence[FloatArray]
) -> FloatArray:
    """One breath through a throat's resonances, over the low drone of a vibrating palate."""
    sample_count = int(rng.uniform(0.4, 1.8) * SAMPLE_RATE)
    choice = rng.random()
    if choice < 0.25 and snores:
        source = _make_recorded_source(rng, snores, sample_count, (0.7, 2))
    elif choice < 0.45:  # A voice that is slowed to below its range.
        source = _make_recorded_source(rng, voices, sample_count, (0.22, 0.42))
    else:
        source = _make_palate_source(rng, sample_count)
    # The palate vibrates for only a part of some breaths, and not at all in others.
    vibration = np.clip(rng.uniform(-0.2, 1.6) + make_drift(rng, sample_count, 2.5) * 0.5, 0, 1)
    source = source * vibration
    airflow = rng.standard_normal(sample_count) * draw_log_uniform(rng, 0.15, 2)
    if rng.random() < 0.75:
        sound = apply_vocal_tract(rng, source + airflow, draw_item(rng, voices))
    else:
        sound = apply_resonances(rng, source + airflow)
    if rng.random() < 0.7:
        sound += _make_drone(rng, source) * draw_log_uniform(rng, 0.3, 5)
    sound *= make_envelope(rng, sample_count, rng.uniform(0.03, 0.5), rng.uniform(0.03, 0.4))
    if rng.random() < 0.3:  # A snort, or what a noise gate leaves of a breath.
        length = int(rng.integers(_MIN_FRAGMENT_SAMPLES, sample_count))
        sound = sound[:length] if rng.random() < 0.5 else sound[-length:]
    return normalize_rms(sound)


def _make_palate_source(rng: Generator, sample_count: int) -> FloatArray:
    """Irregular pulses at 15 to 190 Hz, and the air that they chop."""
    lowest_hz, highest_hz = (15, 60) if rng.random() < 0.3 else (55, 190)
    rate_hz = draw_log_uniform(rng, lowest_hz, highest_hz) * np.exp(
        make_drift(rng, sample_count, 3) * draw_log_uniform(rng, 0.02, 0.2)
        + make_drift(rng, sample_count, 70) * draw_log_uniform(rng, 0.01, 0.15)
    )
    pulses = np.exp(-(np.cumsum(rate_hz) / SAMPLE_RATE % 1) * rng.uniform(2, 14))
    pulses *= np.exp(make_drift(rng, sample_count, 30) * rng.uniform(0, 0.6))
    harmonics = apply_low_pass(np.diff(pulses, prepend=0), draw_log_uniform(rng, 300, 4000))
    chopped_air = normalize_rms(rng.standard_normal(sample_count) * pulses)
    return normalize_rms(chopped_air + normalize_rms(harmonics) * draw_log_uniform(rng, 0.3, 4))


def _make_recorded_source(
    rng: Generator, recordings: Sequence[FloatArray], sample_count: int, speeds: tuple[float, float]
) -> FloatArray:
    """Return a loud part of one of `recordings`, at another speed and with a flat spectrum."""
    recording, speed = draw_item(rng, recordings), draw_log_uniform(rng, *speeds)
    energy = np.cumsum(recording.astype(float) ** 2)
    center, length = np.searchsorted(energy, rng.random() * energy[-1]), int(sample_count * speed)
    excerpt = recording[max(center - length // 2, 0) :][:length]
    return flatten_spectrum(np.resize(change_speed(excerpt, speed), sample_count))


def _make_drone(rng: Generator, source: FloatArray) -> FloatArray:
    """Return what passes through the tissue: the lowest few harmonics of `source`."""
    band_hz = 50, draw_log_uniform(rng, 130, 500)
    band_pass = signal.butter(rng.integers(2, 4), band_hz, "bandpass", fs=SAMPLE_RATE, output="sos")
    return normalize_rms(signal.sosfilt(band_pass, source))
