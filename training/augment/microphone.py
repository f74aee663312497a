"""What microphones, codecs and networks do to a batch of windows of mel power."""

import numpy as np
from numpy.random import Generator

from streamer.analysis.mfcc import to_decibels
from streamer.arrays import FloatArray
from training.data.features import BAND_COUNT, BAND_HZ, SMOOTH_SHAPES

_RIPPLE_DB = (3.5, 2.5, 2, 2, 1.5, 1.5, 1, 1)
_PACKET_FRAMES = 5
_CLICK_SPECTRUM = (0.002 / (1 + (BAND_HZ / 600) ** 2)).astype(np.float32)


def draw_frequency_response(rng: Generator, count: int) -> FloatArray:
    """Return (count, bands) of gains in dB."""

    def draw(low: float, high: float) -> FloatArray:
        return rng.uniform(low, high, (count, 1))

    def draw_switch(probability: float) -> FloatArray:
        return rng.random((count, 1)) < probability

    gain_db: FloatArray = rng.normal(0, _RIPPLE_DB, (count, len(_RIPPLE_DB))) @ SMOOTH_SHAPES
    high_pass_db = 10 * np.log10(1 + (80 * 2 ** draw(0, 2.2) / BAND_HZ) ** 4)
    cutoff_hz = np.where(draw_switch(0.65), draw(3300, 4000), draw(4000, 7000))
    low_pass_db = np.clip((BAND_HZ - cutoff_hz) / 400, 0, 1) * draw(25, 90)
    resonance_db = np.minimum(draw(1, 7) * np.log2(BAND_HZ / (600 * 2 ** draw(0, 1.9))) ** 2, 35)
    distance = np.abs(np.arange(BAND_COUNT) - draw(0, BAND_COUNT))
    notch_db = (distance < draw(0.5, 4.5)) * draw(5, 25)
    for probability, loss_db in (
        (0.3, high_pass_db),
        (0.22, low_pass_db),
        (0.15, resonance_db),
        (0.2, notch_db),
    ):
        gain_db -= draw_switch(probability) * loss_db
    return gain_db.astype(np.float32)


def apply_dynamics(rng: Generator, power: FloatArray) -> None:
    """Apply a noise gate, automatic gain control and packet loss, each to some windows."""
    for probability, apply in (
        (0.08, _apply_noise_gate),
        (0.15, _apply_gain_control),
        (0.08, _apply_packet_loss),
    ):
        selected = np.flatnonzero(rng.random(len(power)) < probability)
        power[selected] = apply(rng, power[selected])


def _apply_noise_gate(rng: Generator, power: FloatArray) -> FloatArray:
    """The gate opens up to 80 ms after an onset, and holds for up to 0.3 s."""
    count, frames = len(power), np.arange(power.shape[1])
    level_db = to_decibels(power.sum(axis=-1))
    is_loud = level_db > level_db.max(axis=1, keepdims=True) - rng.uniform(14, 32, (count, 1))
    last_loud = np.maximum.accumulate(np.where(is_loud, frames, -100), axis=1)
    is_held = frames - last_loud <= rng.integers(0, 15, (count, 1))
    last_closed = np.maximum.accumulate(np.where(is_held, -100, frames), axis=1)
    result: FloatArray = power * (frames - last_closed > rng.integers(0, 5, (count, 1)))[..., None]
    return result


def _apply_gain_control(rng: Generator, power: FloatArray) -> FloatArray:
    """The gain falls at once to hold the target level, and rises by 4 to 30 dB a second."""
    count, level_db = len(power), to_decibels(power.sum(axis=-1))
    threshold_db = level_db.max(axis=1, keepdims=True) - rng.uniform(8, 35, (count, 1))
    ramp_db = 0.08 * 2 ** rng.uniform(0, 2.9, (count, 1)) * np.arange(power.shape[1])
    limit_db = np.minimum(threshold_db - level_db, 0)
    gain_db = ramp_db + np.minimum.accumulate(limit_db - ramp_db, axis=1)
    result: FloatArray = power * (10 ** (gain_db / 10)).astype(np.float32)[..., None]
    return result


def _apply_packet_loss(rng: Generator, power: FloatArray) -> FloatArray:
    """A lost packet leaves frames of zeros, with a click in the frame at each edge."""
    count, frame_count, _ = power.shape
    packets = (
        np.arange(frame_count + 1) + rng.integers(_PACKET_FRAMES, size=(count, 1))
    ) // _PACKET_FRAMES
    is_lost = rng.random((count, frame_count)) < rng.uniform(0.03, 0.17, (count, 1))
    is_received = ~np.take_along_axis(is_lost, packets, axis=1)
    gain = (is_received[:, :-1, None] + is_received[:, 1:, None].astype(np.float32)) / 2
    clicks = (gain == 0.5) * power.sum(axis=-1, keepdims=True) * _CLICK_SPECTRUM
    result: FloatArray = power * gain + clicks
    return result
