"""Chen et al. 2018: convolutions, a bidirectional LSTM and attention, on log-mel with deltas."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

import keras
import librosa
import numpy as np
from keras import layers, ops

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from training.fitting.network import FusedBatchNorm
from training.studies.audio import pad_or_truncate, read_utterance
from training.studies.design import Corpora, Method, Table
from training.studies.learners import NetworkLearner
from training.studies.ours import build_our_methods
from training.studies.protocols import UNSEEN_SPEAKERS_PROTOCOL, make_speaker_folds

SEGMENT_FRAMES, MEL_BAND_COUNT = 300, 40
_EQUALIZER_BASIS = np.cos(np.pi * np.outer(range(4), np.linspace(0, 1, MEL_BAND_COUNT)))


def extract_log_mel_with_deltas(path: Path) -> FloatArray:
    """Return (time, band, channel) features of the clip, normalized to unit variance."""
    samples = read_utterance(path)
    samples = (samples - samples.mean()) / (samples.std() + 1e-9)
    power = librosa.feature.melspectrogram(
        y=samples, sr=SAMPLE_RATE, n_fft=512, win_length=400, hop_length=160, n_mels=MEL_BAND_COUNT
    )
    channels = [librosa.power_to_db(power)]
    for _ in range(2):
        channels.append(librosa.feature.delta(channels[-1], width=5, mode="nearest"))
    return np.stack(channels).T


def split_segments(frames: FloatArray, channels: int) -> FloatArray:
    """Split `frames` into the fewest 3-second segments that cover it."""
    segment_count, last_start = (
        -(-len(frames) // SEGMENT_FRAMES),
        max(len(frames) - SEGMENT_FRAMES, 0),
    )
    starts = np.linspace(0, last_start, segment_count).astype(int)
    return np.stack(
        [pad_or_truncate(frames[start:, :, :channels], SEGMENT_FRAMES) for start in starts]
    )


def augment_batch(rng: np.random.Generator, batch: FloatArray) -> FloatArray:
    """Apply a circular time shift, two time masks, a frequency mask and random equalization."""
    batch = np.stack([np.roll(segment, rng.integers(SEGMENT_FRAMES), axis=0) for segment in batch])
    for segment in batch:
        for view, max_width in (segment, 30), (segment, 30), (segment.swapaxes(0, 1), 6):
            width = rng.integers(max_width)
            view[rng.integers(len(view) - width) :][:width] = 0
        segment[:, :, 0] += rng.normal(0, 0.15, len(_EQUALIZER_BASIS)) @ _EQUALIZER_BASIS
    return batch


def normalize_by_speaker(features: Sequence[FloatArray], speakers: FloatArray) -> list[FloatArray]:
    """Standardize each band and channel over all clips of the same speaker. No label is used."""
    moments = {}
    for speaker in np.unique(speakers):
        frames = np.concatenate([*compress(features, speakers == speaker)])
        moments[speaker] = frames.mean(axis=0), frames.std(axis=0) + 1e-4
    return [
        (frames - moments[speaker][0]) / moments[speaker][1]
        for frames, speaker in zip(features, speakers, strict=True)
    ]


def build_reduced_crnn(
    shape: tuple[int, ...], class_count: int, *, attention: bool = True, width_factor: int = 1
) -> keras.Model:
    """Return a CRNN with strided convolutions, which is small enough to train on a CPU."""
    x = inputs = keras.Input(shape)
    for width, strides in (16, (2, 2)), (32, (2, 1)), (32, (2, 2)):
        x = layers.Conv2D(width * width_factor, (5, 3), strides, padding="same", use_bias=False)(x)
        x = layers.ReLU()(FusedBatchNorm(momentum=0.9)(x))
    x = layers.Dropout(0.2)(layers.Reshape((x.shape[1], -1))(x))
    x = layers.BatchNormalization(momentum=0.9)(layers.Dense(128 * width_factor)(x))
    x = _summarize_sequence(layers.Dropout(0.2)(x), 64 * width_factor, attention)
    x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(layers.Dense(64)(x)))
    return keras.Model(inputs, layers.Dense(class_count)(layers.Dropout(0.2)(x)))


def build_full_crnn(shape: tuple[int, ...], class_count: int) -> keras.Model:
    """Return the paper's network for EMO-DB, with the pooling of its authors' repository."""

    def convolve(x: keras.KerasTensor, width: int) -> keras.KerasTensor:
        return layers.LeakyReLU(0.01)(layers.Conv2D(width, (5, 3), padding="same")(x))

    def project(x: keras.KerasTensor, width: int) -> keras.KerasTensor:
        x = layers.BatchNormalization(momentum=0.9)(layers.Dense(width)(x))
        return layers.LeakyReLU(0.01)(x)

    inputs = keras.Input(shape)
    x = layers.MaxPool2D((2, 4))(convolve(inputs, 128))
    for _ in range(4):
        x = convolve(x, 256)
    x = project(layers.Reshape((x.shape[1], -1))(x), 768)
    x = project(_summarize_sequence(x, 128, attention=True), 64)
    return keras.Model(inputs, layers.Dense(class_count)(x))


def _summarize_sequence(
    x: keras.KerasTensor, cell_count: int, attention: bool
) -> keras.KerasTensor:
    x = layers.Bidirectional(layers.LSTM(cell_count, return_sequences=True))(x)
    if attention:
        return ops.sum(x * layers.Softmax(axis=1)(layers.Dense(1, use_bias=False)(x)), axis=1)
    return ops.mean(x, axis=1)


def _build_methods() -> list[Method]:
    all_channels, log_mel_only = (partial(split_segments, channels=count) for count in (3, 1))
    without_attention = partial(build_reduced_crnn, attention=False)
    small = NetworkLearner(
        build_reduced_crnn,
        all_channels,
        epochs=30,
        batch_size=40,
        learning_rate=2e-3,
        anneal=True,
        augment=augment_batch,
        balance_classes=True,
    )
    middle = replace(small, build=partial(build_reduced_crnn, width_factor=2), epochs=120)
    full = NetworkLearner(
        build_full_crnn,
        all_channels,
        epochs=60,
        batch_size=40,
        learning_rate=1e-4,
        optimizer=keras.optimizers.Nadam,
        keep_best="validation UAR",
    )
    methods = []
    for name, learner in {"acrnn": small, "middle": middle, "full": full}.items():
        method = Method(name, extract_log_mel_with_deltas, learner, is_default=learner is small)
        methods += [
            replace(method, published="" if learner is middle else "UAR 82.8 on EMO-DB"),
            replace(
                method, name=f"{name}-by-speaker", normalize=normalize_by_speaker, baseline=name
            ),
        ]
    ablations = {
        "no-deltas": replace(small, segments=log_mel_only),
        "no-attention": replace(small, build=without_attention),
        "neither": replace(small, build=without_attention, segments=log_mel_only),
    }
    return methods + [
        Method(name, extract_log_mel_with_deltas, learner) for name, learner in ablations.items()
    ]


def build_tables(corpora: Corpora, seed: int) -> list[Table]:
    return [
        Table(
            name,
            clips,
            _build_methods() + build_our_methods(clips),
            {UNSEEN_SPEAKERS_PROTOCOL: make_speaker_folds(clips, seed)},
        )
        for name, clips in corpora.items()
    ]
