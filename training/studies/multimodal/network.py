"""An LSTM for each modality, attention over the joined vectors, then an LSTM and the classifier."""

from collections.abc import Sequence
from functools import partial

import keras
import numpy as np
from keras import layers, ops

from streamer.arrays import FloatArray
from training.studies.learners import NetworkLearner
from training.studies.multimodal import EMBEDDING_WIDTHS, STEP_COUNT
from training.studies.multimodal.embedding import VideoEmbedding

LSTM_UNITS = 32
CONTEXT_STEPS = 2
# With a thousand inputs and few clips, a normally initialized LSTM overfits to actor identity. So
# the input weights start near zero, and the most identifying modalities are dropped most often.
INPUT_SCALE, INITIAL_WEIGHT_STD = 0.03, 0.001
MODALITY_DROPOUT = {"face": 0.6, "voice": 0.1, "words": 0.6}


def make_learner(modalities: Sequence[str], attention: bool) -> NetworkLearner:
    return NetworkLearner(
        partial(build_network, modalities=modalities, attention=attention),
        partial(concatenate_modalities, modalities=modalities),
        epochs=20,
        learning_rate=4e-3,
        anneal=True,
    )


def concatenate_modalities(embedding: VideoEmbedding, modalities: Sequence[str]) -> FloatArray:
    """Return the clip as one segment. A missing modality is NaN, which a learner imputes."""
    parts = [
        embedding.vectors.get(m, np.full((STEP_COUNT, EMBEDDING_WIDTHS[m]), np.nan))
        for m in modalities
    ]
    return np.hstack(parts, dtype=np.float32)[None]


def build_network(
    shape: tuple[int, ...], class_count: int, modalities: Sequence[str], attention: bool
) -> keras.Model:
    inputs, streams, start = keras.Input(shape), [], 0
    for name in modalities:
        vectors = layers.Dropout(0.4)(
            inputs[:, :, start : (start := start + EMBEDDING_WIDTHS[name])]
        )
        initializer = keras.initializers.RandomNormal(stddev=INITIAL_WEIGHT_STD)
        lstm = layers.LSTM(LSTM_UNITS, return_sequences=True, kernel_initializer=initializer)
        modality_dropout = layers.Dropout(
            MODALITY_DROPOUT[name] * (len(modalities) > 1), noise_shape=(None, 1, 1)
        )
        streams.append(modality_dropout(lstm(vectors * INPUT_SCALE)))
    joined = ops.concatenate(streams, axis=-1)
    if attention:
        context = layers.Conv1D(32, 2 * CONTEXT_STEPS + 1, padding="same", activation="tanh")
        scores = layers.Dense(len(modalities), kernel_initializer="zeros")(context(joined))
        weights = layers.Softmax(axis=(1, 2), name="attention")(scores)  # (step, modality)
        joined *= ops.repeat(weights, LSTM_UNITS, axis=-1) * (STEP_COUNT * len(modalities))
    steps = layers.LSTM(2 * LSTM_UNITS, return_sequences=True)(layers.Dropout(0.3)(joined))
    return keras.Model(
        inputs, layers.Dense(class_count)(layers.Dropout(0.3)(ops.mean(steps, axis=1)))
    )
