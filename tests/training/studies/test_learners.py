from dataclasses import replace

import keras
import numpy as np
import pytest

from training.studies import acrnn, alink
from training.studies.design import Examples, FitTask
from training.studies.learners import NetworkLearner


def build_linear_network(shape, classes):
    return keras.Sequential(
        [keras.Input(shape), keras.layers.Flatten(), keras.layers.Dense(classes)]
    )


@pytest.fixture
def task(tmp_path):
    """The validation labels are inverted, so training lowers the validation accuracy."""
    labels = np.arange(64) % 2
    features = np.random.default_rng(0).normal(labels[:, None, None], 2, (64, 5, 3)).astype("f")
    train, validation = (
        Examples(features, split_labels, labels) for split_labels in (labels, 1 - labels)
    )
    return FitTask(train, validation, 2, 0, None, tmp_path / "checkpoint")


def compute_accuracy(fitted, examples):
    return 100 * np.mean(fitted.predict(examples.features) == examples.labels)


def test_the_best_validation_epoch_is_kept_after_a_resume(task):
    learner = NetworkLearner(
        build_linear_network,
        lambda x: x[None],
        12,
        learning_rate=0.03,
        keep_best="validation accuracy",
    )
    learner.fit(replace(task, epochs=6))
    fitted = learner.fit(task)
    accuracies = [epoch["validation accuracy"] for epoch in fitted.curves]
    assert len(accuracies) == 12
    assert accuracies[-1] < max(accuracies) - 10
    assert compute_accuracy(fitted, task.validation) == pytest.approx(max(accuracies), abs=0.1)


def test_a_prediction_is_independent_of_the_rest_of_the_batch(task):
    model, _ = NetworkLearner(build_linear_network, lambda x: x[None], 1).train(task)
    clips = [task.train.features[:3], task.train.features[3:4], np.full((1, 5, 3), np.nan, "f")]
    individual = np.vstack([model.predict_probabilities([clip]) for clip in clips])
    assert np.isfinite(individual).all()
    np.testing.assert_allclose(model.predict_probabilities(clips), individual, atol=1e-5)


def test_the_alink_networks_have_the_tutorials_sizes():
    assert alink.build_conv1d((90, 128), 6).count_params() == 500_614
    assert alink.build_conv2d((90, 128), 6).count_params() == 176_550


def test_the_full_crnn_has_the_papers_sizes():
    network = acrnn.build_full_crnn((300, 40, 3), 7)
    kinds = keras.layers.Conv2D | keras.layers.Dense | keras.layers.Bidirectional
    assert [layer.output.shape[1:] for layer in network.layers if isinstance(layer, kinds)] == [
        (300, 40, 128),
        *[(150, 10, 256)] * 4,
        *((150, 768), (150, 256), (150, 1), (64,), (7,)),
    ]


def test_speaker_normalization_removes_each_speakers_gain_and_offset():
    first, second = np.random.default_rng(0).normal([[[[0]]], [[[4]]]], 1, (2, 50, 40, 3))
    features = [first, 3 * first + 9, second, 3 * second + 9]
    normalized = acrnn.normalize_by_speaker(features, np.array([5, 2, 5, 2]))
    np.testing.assert_allclose(normalized[::2], normalized[1::2], atol=1e-3)
    assert normalized[2].mean() - normalized[0].mean() > 1.5


@pytest.mark.parametrize("length", [1, 299, 300, 301, 950])
def test_acrnn_segments_cover_the_whole_clip(length):
    frames = np.broadcast_to(np.arange(length)[:, None, None], (length, 40, 3))
    segments = acrnn.split_segments(frames, channels=1)
    assert segments.shape[1:] == (300, 40, 1)
    assert set(segments[~np.isnan(segments)]) == set(range(length))
