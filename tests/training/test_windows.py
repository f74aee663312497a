"""The targets of training windows, on synthetic sounds."""

from pathlib import Path

import numpy as np
import pytest

from streamer.analysis.labels import ACTIVITIES, EMOTIONS, SOUND_CLASSES
from tests.support.sounds import synthesize_speech
from training.augment.synthetic_noises import make_knocks
from training.augment.windows import WindowMixer
from training.data.clips import Clip
from training.data.features import make_mfcc
from training.fitting.dataset import prepare_sources
from training.fitting.recipe import Recipe
from training.run import write_json


@pytest.fixture(scope="module")
def prepare(tmp_path_factory):
    directory, audio = tmp_path_factory.mktemp("windows"), {}
    for kind, label, samples in (
        ("speech", "sad", synthesize_speech(pitch=5)),
        ("speech", "happy", synthesize_speech(pitch=95)),
        ("talk", "talk", synthesize_speech()),
        ("cough", "cough", make_knocks(np.random.default_rng(0))),
    ):
        Path(directory, label).touch()
        audio[Clip(directory / label, "own", "Ann", label, "train", stated_kind=kind)] = samples

    def prepare_with(*hard_negatives):
        write_json(path := directory / "hard.json", {"clips": hard_negatives})
        return prepare_sources(audio, make_mfcc(), Recipe(takes=2, hard_negatives=path), directory)

    return prepare_with


@pytest.fixture(scope="module")
def batch(prepare):
    return WindowMixer(prepare(), make_mfcc()).mix_batch(np.random.default_rng(0), 600)


def test_every_value_is_finite_and_every_step_has_a_right_answer(batch):
    assert all(np.isfinite(values).all() for values in batch.values())
    assert batch["sound_class"].any(axis=-1).all()
    assert batch["activity"].any(axis=-1).all()
    assert max(batch[name].sum(axis=-1).max() for name in ("emotion", "distress")) <= 1.001


def test_most_hops_have_one_right_class(batch):
    is_single = batch["sound_class"].sum(axis=-1) == 1
    counts = dict(zip(SOUND_CLASSES, batch["sound_class"][is_single].sum(axis=0), strict=True))
    assert is_single.mean() > 0.6
    assert all(counts[name] > 20 for name in ("speech", "scream", "cough", "snore", "other"))


def test_voice_activity_is_aligned_with_the_energy(batch):
    is_voice = (batch["activity"] == np.equal(ACTIVITIES, "voice")).all(axis=-1)
    energy = batch["energy"].mean(axis=-1)[is_voice.any(axis=1)]
    activity = is_voice[is_voice.any(axis=1)][:, 1:]
    correlations = [
        np.corrcoef(activity.ravel(), energy[:, lag : lag + 23].ravel())[0, 1] for lag in range(3)
    ]
    assert np.argmax(correlations) == 1


def test_acted_speech_is_trained_among_its_corpus_and_talk_is_no_distress(batch):
    emotion, distress = batch["emotion"], batch["distress"]
    is_sad = emotion[:, EMOTIONS.index("sad")] > 0.9
    is_talk = (emotion[:, EMOTIONS.index("neutral")] > 0.33) & (emotion.sum(axis=1) < 0.36)
    assert {tuple(row) for row in batch["corpus_emotions"][is_sad]} == {(0, 0, 1, 1, 0, 0, 0, 0)}
    assert distress[is_sad, 1].min() > 0.9
    assert is_talk.any()
    assert batch["corpus_emotions"][is_talk].all()
    assert distress[is_talk, 0].min() > 0.9


def test_a_hard_negative_is_drawn_more_often(prepare):
    weights = {source.label: source.weight for source in prepare("own/Ann/cough/cough")}
    assert weights["cough"] > weights["talk"] == 1
