"""Synthetic screams, and singing from the same source-filter model.

With both, the network cannot learn that whatever is synthetic is a scream.
"""

import numpy as np
from numpy.random import Generator
from scipy import ndimage, signal

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from training.augment.sampling import draw_item, draw_log_uniform
from training.augment.signals import (
    apply_low_pass,
    make_drift,
    make_envelope,
    make_pulse_train,
    normalize_rms,
)

# The ranges of the first four formants, in Hz.
_OPEN_MOUTH = ((700, 1250), (1150, 1900), (2400, 3400), (3400, 4600))
_ANY_VOWEL = ((300, 900), (800, 2300), (2400, 3100), (3300, 4200))
_SCREAM_HZ = ((330, 650), (450, 1400), (1000, 2600))  # A roar, a scream and a shriek.
_SCALE = np.array([0, 2, 4, 5, 7, 9, 11, 12])


def make_scream(rng: Generator) -> FloatArray:
    """One breath at a high pitch that leaps up, is held and sags, and is rough in stretches."""
    seconds = draw_log_uniform(rng, 0.6, 4)
    time = np.arange(sample_count := int(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    octaves = (
        -rng.uniform(0, 0.8) * np.exp(-time / draw_log_uniform(rng, 0.03, 0.25))
        - rng.uniform(-0.1, 0.5) * (time / seconds) ** rng.uniform(1, 4)
        - rng.uniform(0, 0.7) * np.exp((time - seconds) / draw_log_uniform(rng, 0.03, 0.3))
        + make_drift(rng, sample_count, 2) * draw_log_uniform(rng, 0.005, 0.07)
        + make_drift(rng, sample_count, 14) * draw_log_uniform(rng, 0.004, 0.03)
    )
    if rng.random() < 0.2:  # The voice breaks into another register.
        octaves += rng.uniform(-0.45, 0.3) * (time > rng.uniform(0.2, 0.9) * seconds)
    frequency_hz = draw_log_uniform(rng, *draw_item(rng, _SCREAM_HZ)) * 2**octaves
    roughness = np.clip(
        rng.uniform(-0.4, 1.2) + make_drift(rng, sample_count, 1.5) * 0.5, 0.03, 1.3
    )
    source = _make_glottal_source(rng, frequency_hz, roughness)
    blend = np.linspace(0, rng.uniform(0, 1), sample_count)
    first, last = (_apply_formants(rng, source, _OPEN_MOUTH) for _ in range(2))
    fading = np.exp(-time / seconds * rng.uniform(0, 1.5))
    shape = make_envelope(
        rng, sample_count, rng.uniform(0.03, 0.2) / seconds, rng.uniform(0.04, 0.3)
    )
    return normalize_rms((first * (1 - blend) + last * blend) * fading * shape)


def make_singing(rng: Generator) -> FloatArray:
    """A tune of held notes, each on a vowel of its own."""
    key, beat = draw_log_uniform(rng, 110, 520), draw_log_uniform(rng, 0.2, 0.6)
    lengths = (rng.choice([1, 1, 1, 2, 3], rng.integers(3, 8)) * beat * SAMPLE_RATE).astype(int)
    steps = np.repeat(rng.choice(_SCALE, len(lengths)) / 12, lengths)
    time = np.arange(sample_count := len(steps)) / SAMPLE_RATE
    octaves = (
        ndimage.uniform_filter1d(steps, int(rng.uniform(0.03, 0.12) * SAMPLE_RATE))
        + np.sin(2 * np.pi * rng.uniform(4.5, 7) * time) * draw_log_uniform(rng, 0.003, 0.07)
        + make_drift(rng, sample_count, 8) * draw_log_uniform(rng, 0.003, 0.015)
    )
    source = _make_glottal_source(
        rng, key * 2**octaves, np.full(sample_count, draw_log_uniform(rng, 0.02, 0.25))
    )
    notes = [
        _apply_formants(rng, note, _ANY_VOWEL) * make_envelope(rng, len(note), 0.08, 0.1)
        for note in np.split(source, np.cumsum(lengths)[:-1])
    ]
    return normalize_rms(np.concatenate(notes))


def _make_glottal_source(
    rng: Generator, frequency_hz: FloatArray, roughness: FloatArray
) -> FloatArray:
    """Return what the vocal folds give: pulses with jitter, subharmonics and breath."""
    sample_count = len(frequency_hz)
    jitter = (
        make_drift(rng, sample_count, rng.uniform(80, 400))
        * roughness
        * draw_log_uniform(rng, 0.015, 0.09)
    )
    phase = np.cumsum(frequency_hz * np.exp(jitter)) / SAMPLE_RATE
    shimmer = make_drift(rng, sample_count, rng.uniform(60, 300)) * rng.uniform(0.1, 0.8)
    doubling = np.sin(2 * np.pi * phase / rng.choice([2, 2, 3, 4])) * rng.choice([0, 0.3, 0.8])
    pulses = make_pulse_train(phase, frequency_hz.max()) * (1 + roughness * (shimmer + doubling))
    breath = (
        rng.standard_normal(sample_count) * (0.1 + roughness) * draw_log_uniform(rng, 0.05, 0.9)
    )
    return apply_low_pass(pulses + breath, draw_log_uniform(rng, 300, 4000))


def _apply_formants(
    rng: Generator, source: FloatArray, formants: tuple[tuple[int, int], ...]
) -> FloatArray:
    sound = np.diff(source, prepend=0) if rng.random() < 0.6 else source  # The lips brighten it.
    for low, high in formants:
        radius = np.exp(-np.pi * draw_log_uniform(rng, 120, 500) / SAMPLE_RATE)
        angle = 2 * np.pi * rng.uniform(low, high) / SAMPLE_RATE
        sound = signal.lfilter([1], [1, -2 * radius * np.cos(angle), radius**2], sound)
    return normalize_rms(
        normalize_rms(sound) + normalize_rms(source) * draw_log_uniform(rng, 0.003, 0.15)
    )  # The higher formants.
