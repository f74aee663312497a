import doctest
import json
from dataclasses import asdict

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from streamer.analysis import Analyzer, Estimate, Summary, analyzer
from streamer.analysis.labels import EMOTIONS
from streamer.errors import TonewatchError
from tests.support.sounds import RATE, create_noise, synthesize_speech, to_pcm


def analyze_blocks(model, *blocks, rate=RATE):
    stream = Analyzer(model, rate)
    return [estimate for block in blocks for estimate in stream.feed(block)] + stream.flush()


def test_the_documented_example_runs():
    assert doctest.testmod(analyzer) == (0, 2)


@pytest.mark.parametrize("rate", [16000, 44100])
@given(cuts=st.lists(st.integers(0, 40_000), max_size=12))
def test_estimates_do_not_depend_on_the_blocks(model, rate, cuts):
    samples = soxr.resample(synthesize_speech()[:24_000], RATE, rate)
    assert analyze_blocks(model, *np.split(samples, sorted(cuts)), rate=rate) == analyze_blocks(
        model, samples, rate=rate
    )


@pytest.mark.parametrize(("seconds", "count"), [(0, 0), (0.1, 1), (0.32, 1), (4.002, 13)])
def test_the_last_partial_hop_is_flushed(model, seconds, count):
    estimates = analyze_blocks(model, create_noise(seconds))
    assert len(estimates) == count
    assert Summary(estimates).seconds == pytest.approx(seconds)


@pytest.mark.parametrize(
    "samples", [np.zeros(5 * RATE), np.full(5 * RATE, 0.3), create_noise(5), create_noise(5, 0.2)]
)
def test_no_voice_is_never_an_emotion(model, samples):
    assert {
        (e.sound, e.emotion, e.distress, e.probabilities) for e in analyze_blocks(model, samples)
    } == {("none", None, None, None)}


def test_speech_has_eight_probabilities(model):
    spoken = [
        estimate
        for estimate in analyze_blocks(model, synthesize_speech())
        if estimate.sound == "speech"
    ]
    assert len(spoken) >= 10
    for estimate in spoken:
        assert tuple(estimate.probabilities) == EMOTIONS
        assert sum(estimate.probabilities.values()) == pytest.approx(1, abs=0.001)
        assert (estimate.emotion is None) == (
            estimate.confidence < model.calibration.min_confidence
        )


@pytest.mark.parametrize(
    "alter", [lambda s: s * 0.1, lambda s: s * 0.03, lambda s: s + 0.25, to_pcm]
)
def test_level_offset_and_sample_type_change_nothing(model, alter):
    plain, altered = (
        Summary(analyze_blocks(model, s)).probabilities
        for s in (synthesize_speech(), alter(synthesize_speech()))
    )
    assert altered == pytest.approx(plain, abs=0.04)


@given(st.lists(st.floats(width=32), min_size=1, max_size=20))
def test_any_floats_give_valid_json(model, values):
    estimates = analyze_blocks(model, np.resize(np.array(values, np.float32), 12_000))
    assert len(json.loads(json.dumps(list(map(asdict, estimates)), allow_nan=False))) == 3


@pytest.mark.parametrize("samples", [np.zeros((2, 9000)), np.zeros(10, np.uint8), b"raw"])
def test_samples_of_unclear_form_are_refused(model, samples):
    with pytest.raises(TonewatchError, match="samples must be"):
        Analyzer(model).feed(samples)


def test_analyzers_that_share_a_model_do_not_mix(model):
    first, second, estimates = Analyzer(model), Analyzer(model), []
    for block in np.array_split(synthesize_speech(), 20):
        second.feed(create_noise(0.4, 0.3))
        estimates += first.feed(block)
    assert estimates + first.flush() == analyze_blocks(model, synthesize_speech())


def test_a_summary_weights_each_estimate_by_the_voice_in_its_window():
    summary = Summary(
        Estimate(offset, -30, False, -30, sound=sound, distress=distress)
        for offset, sound, distress in [
            (0.32, "wordless", 0.0),
            (0.64, "none", None),
            (0.96, "wordless", 0.9),
        ]
    )
    assert (summary.distress, summary.probabilities) == (0.6, None)
    assert summary.voice_seconds == pytest.approx(0.64)
