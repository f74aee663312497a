from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from streamer.analysis import Analyzer
from tests.support.sounds import RATE, create_noise, synthesize_speech


def create_rumble(seconds):
    """Room noise, most of which is lower than any voice."""
    return signal.lfilter([0.2], [1, -0.99], create_noise(seconds)).astype(np.float32)


def create_whisper():
    return np.resize(
        synthesize_speech("Please help me, I cannot reach it", "en-gb+whisper"), 3 * RATE
    )


def count_invocations(model, samples):
    with mock.patch.object(model, "_invoke", wraps=model._invoke) as invoke:
        estimates = Analyzer(model).feed(samples)
    assert len(estimates) == len(samples) // 5120
    return invoke.call_count


@pytest.mark.parametrize("create_room_noise", [create_noise, create_rumble])
def test_inference_is_skipped_in_a_quiet_room(model, create_room_noise):
    assert count_invocations(model, create_room_noise(300)) < 50


def test_a_fan_that_starts_soon_counts_as_quiet(model):
    assert (
        count_invocations(model, np.concatenate([create_noise(10), create_noise(300, 0.005)])) < 220
    )


@settings(max_examples=8)
@given(st.lists(st.floats(0, 9), min_size=1, max_size=3), st.integers(2000, 90_000))
def test_a_voice_after_any_pause_gets_the_estimates_that_it_would_have_had(model, pauses, block):
    samples = np.concatenate(
        [part for s in pauses for part in (create_noise(s), synthesize_speech()[:20_000])]
    )
    ungated = Analyzer(model, use_energy_gate=False).feed(samples)
    gated = Analyzer(model)
    blocks = np.split(samples, range(block, len(samples), block))
    estimates = [estimate for each in blocks for estimate in gated.feed(each)]
    assert [e for e in estimates if e.sound != "none"] == [e for e in ungated if e.sound != "none"]
    assert all(
        actual == expected
        for actual, expected in zip(estimates, ungated, strict=True)
        if actual.voice
    )


@pytest.mark.parametrize("create_room_noise", [create_noise, create_rumble])
def test_a_whisper_3_db_over_the_floor_is_heard_as_if_no_hop_were_skipped(model, create_room_noise):
    samples, voice = create_room_noise(66), create_whisper()
    samples[60 * RATE :][: len(voice)] += voice * (samples.std() / voice.std())
    actual, expected = (
        [
            estimate
            for estimate in Analyzer(model, use_energy_gate=is_gated).feed(samples)
            if estimate.voice > 0.5
        ]
        for is_gated in (True, False)
    )
    assert actual == expected
    assert len(actual) >= 3


def test_a_skip_does_not_open_the_gate_but_a_whisper_after_it_does(model):
    analyzer = Analyzer(model)
    analyzer.feed(create_noise(8))
    analyzer.skip(3)
    with mock.patch.object(model, "_invoke", wraps=model._invoke) as invoke:
        analyzer.feed(create_noise(3.2, seed=1))
    assert invoke.call_count == 0
    analyzer.skip(3)
    assert "speech" in [
        estimate.sound for estimate in analyzer.feed(create_whisper() * 0.1 + create_noise(3))
    ]
