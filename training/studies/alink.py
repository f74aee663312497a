"""The Alink tutorial's chapter on emotion: from softmax regression to two small CNNs."""

from functools import partial
from pathlib import Path

import keras
import librosa
import numpy as np
from keras import layers
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from training.studies.audio import pad_or_truncate, read_utterance
from training.studies.design import Corpora, Method, Table
from training.studies.learners import EstimatorLearner, NetworkLearner
from training.studies.ours import build_our_methods
from training.studies.protocols import (
    RANDOM_PROTOCOL,
    UNSEEN_SPEAKERS_PROTOCOL,
    make_random_splits,
    make_speaker_folds,
)

FRAME_COUNT, COEFFICIENT_COUNT = 90, 128
CONV2D_COEFFICIENT_COUNT = 20  # The same network, at a fifth of the cost.


def extract_mfcc(path: Path) -> FloatArray:
    values = librosa.feature.mfcc(y=read_utterance(path), sr=SAMPLE_RATE, n_mfcc=COEFFICIENT_COUNT)
    return pad_or_truncate(values.T, FRAME_COUNT)


def build_conv1d(shape: tuple[int, ...], class_count: int) -> keras.Model:
    convolve = partial(layers.Conv1D, kernel_size=5, padding="same", activation="relu")
    first_block = [convolve(256), convolve(128), layers.Dropout(0.1), layers.MaxPool1D(8)]
    last_block = [convolve(128), convolve(128), layers.Flatten(), layers.Dense(class_count)]
    return keras.Sequential([keras.Input(shape), *first_block, *last_block])


def build_conv2d(shape: tuple[int, ...], class_count: int) -> keras.Model:
    convolve = partial(layers.Conv2D, kernel_size=3, padding="same", activation="relu")
    average = partial(layers.AveragePooling2D, 3, padding="same")
    first_block = [layers.Reshape((*shape, 1)), convolve(32), convolve(32), average()]
    middle_block = [*(convolve(64, strides=3) for _ in range(3)), average()]
    last_block = [convolve(128, strides=3), layers.Flatten(), layers.Dense(class_count)]
    return keras.Sequential([keras.Input(shape), *first_block, *middle_block, *last_block])


def build_tables(corpora: Corpora, seed: int) -> list[Table]:
    preprocessing = SimpleImputer(keep_empty_features=True), StandardScaler()
    softmax = partial(
        EstimatorLearner, make_pipeline(*preprocessing, LogisticRegression(max_iter=1000))
    )
    network = partial(NetworkLearner, epochs=30, keep_best="validation accuracy")
    methods = [
        Method("softmax-flat", extract_mfcc, softmax(np.ravel), "56.7 on CASIA"),
        Method("softmax-mean", extract_mfcc, softmax(_pool_mean), "67.5 on CASIA"),
        Method("softmax-mean-min-max", extract_mfcc, softmax(_pool_mean_min_max), "69.2 on CASIA"),
        Method("conv1d", extract_mfcc, network(build_conv1d, _add_segment_axis), "72.5 on CASIA"),
        Method(
            "conv2d", extract_mfcc, network(build_conv2d, _select_low_coefficients), "73.3 on CASIA"
        ),
    ]
    return [
        Table(
            name,
            clips,
            methods + build_our_methods(clips),
            {
                f"{RANDOM_PROTOCOL} 81/9/10": make_random_splits(
                    len(clips), (0.81, 0.09, 0.1), seed
                ),
                UNSEEN_SPEAKERS_PROTOCOL: make_speaker_folds(clips, seed),
            },
        )
        for name, clips in corpora.items()
    ]


def _pool_mean(values: FloatArray) -> FloatArray:
    mean: FloatArray = np.nanmean(values, axis=0)
    return mean


def _pool_mean_min_max(values: FloatArray) -> FloatArray:
    return np.hstack([pool(values, axis=0) for pool in (np.nanmean, np.nanmin, np.nanmax)])


def _add_segment_axis(values: FloatArray) -> FloatArray:
    return values[None]


def _select_low_coefficients(values: FloatArray) -> FloatArray:
    return values[None, :, :CONV2D_COEFFICIENT_COUNT]
