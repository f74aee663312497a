"""Moves the spectral envelope of one sound onto another."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage, signal

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from training.augment.sampling import draw_log_uniform
from training.augment.signals import normalize_rms

_STFT = signal.ShortTimeFFT(signal.windows.hann(512, sym=False), 256, SAMPLE_RATE)


def make_whisper(rng: Generator, speech: FloatArray) -> FloatArray:
    """Speech with its spectral envelope kept and its voice replaced by air."""
    envelope = np.exp(0.85 * _compute_log_envelope(speech, 26))
    envelope *= np.minimum(_STFT.f / 800, 1)[:, None] ** 2
    noise = _STFT.stft(rng.standard_normal(len(speech)))
    return normalize_rms(_STFT.istft(envelope * noise, k1=len(speech)))


def flatten_spectrum(sound: FloatArray) -> FloatArray:
    """Remove the mean spectral envelope, and keep the pulses and the changes in level."""
    envelope = _compute_log_envelope(sound, 20).mean(axis=1, keepdims=True)
    gains = np.exp(-np.maximum(envelope, envelope.max() - 6))
    return normalize_rms(_STFT.istft(_STFT.stft(sound) * gains, k1=len(sound)))


def apply_vocal_tract(rng: Generator, source: FloatArray, voice: FloatArray) -> FloatArray:
    """Give a source the resonances of a moment of real voice, drawn out and deepened."""
    peak, half_width = int(np.argmax(np.abs(voice))), int(draw_log_uniform(rng, 900, 5000))
    excerpt = np.resize(voice[max(peak - half_width, 0) : peak + half_width], 2 * half_width)
    shapes = _compute_log_envelope(excerpt, int(rng.integers(18, 34)))[:, 1:-2]
    shapes = ndimage.uniform_filter1d(shapes - shapes.mean(axis=0), 3, axis=1)
    spectrum = _STFT.stft(source)
    bins = np.minimum(np.arange(len(shapes)) / rng.uniform(0.65, 1.1), len(shapes) - 1)
    frames = np.linspace(0, shapes.shape[1] - 1, spectrum.shape[1])
    shape = shapes[np.ix_(bins.astype(int), frames.astype(int))] * rng.uniform(0.6, 1.1)
    return normalize_rms(_STFT.istft(spectrum * np.exp(shape), k1=len(source)))


def _compute_log_envelope(sound: FloatArray, coefficient_count: int) -> FloatArray:
    """Return the (bins, frames) log spectrum without its harmonics."""
    cepstrum = np.fft.irfft(np.log(np.abs(_STFT.stft(sound)) + 1e-7), axis=0)
    cepstrum[coefficient_count : 1 - coefficient_count] = 0
    return np.fft.rfft(cepstrum, axis=0).real
