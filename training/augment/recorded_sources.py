"""Turns a labelled recording into a source of training windows."""

import zlib

import librosa
import numpy as np

from streamer import SAMPLE_RATE
from streamer.analysis.mfcc import STRIDE_SAMPLES
from streamer.arrays import FloatArray
from training.augment.groups import GROUPS, SPOKEN_GROUPS, get_group_name
from training.augment.rendering import Renderer
from training.augment.sources import Source
from training.data.activity import find_active_frames, trim_silence
from training.data.clips import Clip

_MAX_WORD_FRAMES = 40
_MIN_VOICED_FRAMES = 4
_HIGH_HZ, _MIN_HIGH_FRAMES = 340, 10
_OUTCRY_LABELS = ("pain", "distress", "fear", "anger", "moan", "cry")


def make_recorded_source(
    clip: Clip, samples: FloatArray, renderer: Renderer, rendering_count: int, seed: int
) -> Source:
    """The result depends on `seed` and on the samples, but not on any other recording."""
    rng = np.random.default_rng([seed, zlib.crc32(samples.tobytes())])
    samples, group_name = trim_silence(samples), get_group_name(clip)
    active = find_active_frames(samples)
    if group_name in SPOKEN_GROUPS and active.sum() <= _MAX_WORD_FRAMES:
        group_name = "word"
    classes, activities = GROUPS[group_name].classes, GROUPS[group_name].activities
    if group_name in ("cry", "sigh"):
        pitch_hz = _estimate_pitch(samples)[: len(active)][active]
        if np.count_nonzero(pitch_hz) < _MIN_VOICED_FRAMES:  # A gasp or a breath.
            classes, activities = (*classes, "sigh", "snore", "other"), ("voice", "event")
        elif clip.label in _OUTCRY_LABELS and np.sum(pitch_hz > _HIGH_HZ) >= _MIN_HIGH_FRAMES:
            classes = (*classes, "scream")
    return Source(
        group_name,
        renderer.render_recording(rng, samples, group_name, rendering_count),
        classes,
        activities,
        clip.corpus,
        clip.person[1],
        clip.label,
        is_talk=clip.kind == "talk",
    )


def compile_pitch_estimator() -> None:
    """Call this before starting workers. If several write numba's cache at once, they crash."""
    _estimate_pitch(np.zeros(SAMPLE_RATE, np.float32))


def _estimate_pitch(samples: FloatArray) -> FloatArray:
    """Return each frame's pitch in Hz, or 0 where adjacent periods hardly correlate."""
    pitch_hz = librosa.yin(
        samples, fmin=70, fmax=1600, sr=SAMPLE_RATE, frame_length=640, hop_length=STRIDE_SAMPLES
    )
    padded = np.pad(np.diff(samples, prepend=0), (320, 640))  # Differences, to discount rumble.
    indices = np.arange(len(pitch_hz))[:, None] * STRIDE_SAMPLES + np.arange(400)
    lags = np.rint(SAMPLE_RATE / pitch_hz).astype(int)[:, None]
    first, second = padded[indices], padded[indices + lags]
    norms = np.sqrt(np.sum(first**2, axis=1) * np.sum(second**2, axis=1)) + 1e-12
    result: FloatArray = pitch_hz * (np.sum(first * second, axis=1) / norms > 0.35)
    return result
