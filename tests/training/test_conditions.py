"""The simulated rooms and microphones do what the manual says."""

import numpy as np
import pytest

from streamer.analysis.levels import measure_levels
from tests.support.sounds import RATE, create_noise
from training.simulation.conditions import CONDITIONS
from training.simulation.stage import Recording


def alter_burst(condition_name):
    """Return 10 s of noise at -62 dB, with a burst at -30 dB from 5 to 6 s, in a condition."""
    samples = create_noise(10, 10 ** (-62 / 20))
    samples[5 * RATE : 6 * RATE] *= 10 ** (32 / 20)
    return CONDITIONS[condition_name].alter_samples(
        np.random.default_rng(0), Recording(samples, [(5, 6)])
    )


def measure_db(samples, start, end):
    return 10 * np.log10(np.mean(samples[round(start * RATE) : round(end * RATE)] ** 2))


def test_gain_control_falls_at_once_and_rises_ten_decibels_a_second():
    samples = alter_burst("gain control")
    levels = [measure_db(samples, start, start + 0.1) for start in (4, 5, 6, 7, 9)]
    assert levels == pytest.approx([-37, -20, -52, -42, -37], abs=1.5)


def test_rumble_raises_the_level_but_hardly_that_of_the_voice_band():
    samples = alter_burst("rumble")
    hops = [measure_levels(hop) for hop in samples[: 15 * 5120].reshape(15, -1)]
    assert np.mean([hop.db - hop.band_db for hop in hops]) > 20


def test_a_noise_gate_leaves_zeros_and_cuts_the_onset():
    start, end = np.flatnonzero(alter_burst("noise gate"))[[0, -1]] / RATE
    assert (start, end) == pytest.approx((5.06, 6.1), abs=0.001)


def test_dropouts_lose_a_tenth_of_the_audio():
    assert np.mean(alter_burst("dropouts") == 0) == pytest.approx(0.1, abs=0.05)
