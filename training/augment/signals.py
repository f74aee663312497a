"""Signal-processing primitives for synthetic sounds."""

import numpy as np
import soxr
from numpy.random import Generator
from scipy import signal

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from training.augment.sampling import draw_log_uniform


def change_speed(samples: FloatArray, speed: float) -> FloatArray:
    """Resample by the factor `speed`, which changes both duration and pitch."""
    result: FloatArray = soxr.resample(samples, SAMPLE_RATE * speed, SAMPLE_RATE, "LQ")
    return result


def make_pulse_train(phase: FloatArray, highest_hz: float) -> FloatArray:
    """Return equal harmonics of a phase in cycles: as many as fit under half the sample rate."""
    half_angles = np.pi * (phase % 1) + 1e-6
    harmonics = max(int(7800 / highest_hz), 1)
    return normalize_rms(np.sin((2 * harmonics + 1) * half_angles) / np.sin(half_angles) - 1)


def normalize_rms(sound: FloatArray) -> FloatArray:
    result: FloatArray = (sound / (np.sqrt(np.mean(sound**2)) + 1e-12)).astype(np.float32)
    return result


def make_drift(rng: Generator, sample_count: int, frequency_hz: float) -> FloatArray:
    knots = rng.standard_normal(int(sample_count / SAMPLE_RATE * frequency_hz) + 2)
    result: FloatArray = np.interp(
        np.linspace(0, len(knots) - 1, sample_count), np.arange(len(knots)), knots
    )
    return result


def make_envelope(rng: Generator, sample_count: int, attack: float, release: float) -> FloatArray:
    position = np.linspace(0, 1, sample_count)
    shape = np.minimum(np.minimum(position / attack, (1 - position) / release), 1)
    result: FloatArray = shape ** rng.uniform(1, 2.5) * np.exp(
        make_drift(rng, sample_count, 4) * rng.uniform(0, 0.4)
    )
    return result


def apply_low_pass(sound: FloatArray, frequency_hz: float) -> FloatArray:
    result: FloatArray = signal.lfilter(*signal.butter(1, frequency_hz, fs=SAMPLE_RATE), sound)
    return result


def apply_resonances(rng: Generator, sound: FloatArray) -> FloatArray:
    frequency_hz = np.fft.rfftfreq(size := 1 << len(sound).bit_length(), 1 / SAMPLE_RATE)
    gain_db = rng.uniform(-7, 1) * np.log2(1 + frequency_hz / 400)
    for low, high in (90, 400), (300, 1000), (900, 1900), (1900, 3200), (3000, 4800), (4500, 7500):
        width = draw_log_uniform(rng, 50, 250) * (1 + low / 2000)
        gain_db += rng.uniform(-3, 22) / (
            1 + ((frequency_hz - rng.uniform(low, high)) / width) ** 2
        )
    return normalize_rms(
        np.fft.irfft(np.fft.rfft(sound, size) * 10 ** (gain_db / 20))[: len(sound)]
    )
