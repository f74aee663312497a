"""A stored model of the video study opens and predicts as it did when it was written.

video_model_format1.json has the array shapes that commit 4c1e6c1 saved, and the probabilities that
it computed with the weights and inputs of `generate_array`.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from training.studies.multimodal import EMBEDDING_WIDTHS, MODEL_FILE, STEP_COUNT
from training.studies.multimodal.classifier import VideoClassifier
from training.studies.multimodal.embedding import VideoEmbedding

FIXTURE = json.loads(Path(__file__).with_name("video_model_format1.json").read_text())


def generate_array(shape, seed):
    return np.random.RandomState(seed).uniform(-0.5, 0.5, shape).astype(np.float32)


def test_a_model_of_format_1_gives_the_same_probabilities(tmp_path):
    # Array 1 of each network is the standard deviation, which must be positive.
    arrays = {
        key: generate_array(shape, seed) + key.endswith("/1")
        for seed, (key, shape) in enumerate(FIXTURE["shapes"].items())
    }
    np.savez(tmp_path / MODEL_FILE, format=1, classes=FIXTURE["classes"], **arrays)
    classifier = VideoClassifier.load(tmp_path)
    for modalities, expected in FIXTURE["probabilities"].items():
        vectors = {
            name: generate_array((STEP_COUNT, EMBEDDING_WIDTHS[name]), 0)
            for name in modalities.split("+")
        }
        prediction = classifier.classify(VideoEmbedding(vectors, "", 3))
        assert prediction.probabilities == pytest.approx(expected, abs=1e-3)
