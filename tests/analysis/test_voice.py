from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.analysis import Analyzer
from streamer.analysis.estimate import (
    Calibration,
    compute_emotion_probabilities,
    sum_distress_emotions,
)
from streamer.analysis.labels import EMOTIONS
from streamer.analysis.voice import VoiceRefused, VoiceSample
from streamer.audio.files import read_file
from tests.support.estimates import CHAT, HOP_SECONDS, MOAN, SAD, create_estimate


def create_speech(**logits):
    probabilities = compute_emotion_probabilities([logits.get(name, 0) for name in EMOTIONS])
    distress = sum_distress_emotions(probabilities)
    return create_estimate(
        0, sound="speech", voice=1, probabilities=probabilities, distress=distress
    )


def create_sample(calibration, *segments):
    sample = VoiceSample(calibration)
    for seconds, estimate in segments:
        for _ in range(round(seconds / HOP_SECONDS)):
            sample.add(estimate)
    return sample


USUAL = Calibration(
    usual_scores=tuple(create_sample(Calibration(), (1, create_speech(neutral=3))).scores)
)


def test_a_usual_voice_stays_neutral_and_only_its_distress_is_heard_more_keenly():
    voice = create_sample(USUAL, (30, own := create_speech(neutral=3))).compute_voice()
    assert voice.apply(own, USUAL).emotion == "neutral"
    assert voice.shift == pytest.approx([0, 0, 0, 0.5, 0.5, 0.5, 0, 0])


def test_a_mournful_voice_is_heard_as_less_sad_and_its_real_distress_still_is():
    own = create_speech(neutral=2.2, sad=1.8)
    voice = create_sample(USUAL, (30, own)).compute_voice()
    assert voice.apply(own, USUAL).distress < own.distress - 0.1
    assert voice.apply(create_estimate(0, **SAD), USUAL).emotion == "sad"


def test_a_very_even_voice_is_heard_more_keenly():
    voice, uneasy = (
        create_sample(USUAL, (30, create_speech(neutral=5))).compute_voice(),
        create_speech(neutral=2, fearful=2),
    )
    assert voice.apply(uneasy, USUAL).distress > uneasy.distress


@given(st.lists(st.floats(-12, 12), min_size=8, max_size=8))
def test_no_sample_explains_away_certain_distress_or_alters_a_moan(logits):
    try:
        voice = create_sample(
            USUAL, (30, create_speech(**dict(zip(EMOTIONS, logits, strict=True))))
        ).compute_voice()
    except VoiceRefused as refusal:
        assert refusal.code == "distressed"
        return
    assert voice.apply(create_speech(fearful=6), USUAL).distress > 0.75
    assert voice.apply(moan := create_estimate(0, **MOAN), USUAL) == moan


@pytest.mark.parametrize(
    ("segments", "code"),
    [
        ([], "too_short"),
        ([(5, CHAT), (120, {})], "too_short"),
        ([(30, SAD)], "distressed"),
        ([(16, CHAT), (40, MOAN)], "distressed"),
    ],
)
def test_a_poor_sample_is_refused(segments, code):
    sample = create_sample(
        USUAL, *[(seconds, create_estimate(0, **fields)) for seconds, fields in segments]
    )
    with pytest.raises(VoiceRefused) as refusal:
        sample.compute_voice()
    assert refusal.value.code == code


def test_a_model_that_knows_no_usual_voice_says_so():
    with pytest.raises(VoiceRefused, match="too old"):
        create_sample(
            replace(USUAL, usual_scores=()), (30, create_estimate(0, **CHAT))
        ).compute_voice()


def test_an_actors_fear_is_refused_and_the_same_actors_neutral_speech_is_learnt(model, corpora):
    def learn_voice(emotion):
        files = sorted((corpora / "crema-d").rglob(f"1010_*_{emotion}_*"))
        sample = VoiceSample(model.calibration)
        for estimate in Analyzer(model).feed(np.concatenate([*map(read_file, files)])):
            sample.add(estimate)
        return sample.compute_voice()

    assert len(learn_voice("NEU").shift) == len(EMOTIONS)
    with pytest.raises(VoiceRefused, match="sounds distressed"):
        learn_voice("FEA")
