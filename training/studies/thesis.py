"""Santos 2022: which spectral features suit a small CNN, and what TESS and more layers add."""

from functools import partial
from pathlib import Path

import keras
import librosa
import numpy as np
from keras import layers
from matplotlib.figure import Figure

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from training.fitting.network import FusedBatchNorm
from training.studies.audio import read_utterance
from training.studies.design import Corpora, Method, Table
from training.studies.learners import NetworkLearner
from training.studies.ours import build_our_methods
from training.studies.protocols import (
    RANDOM_PROTOCOL,
    UNSEEN_SPEAKERS_PROTOCOL,
    make_random_splits,
    make_speaker_folds,
)
from training.studies.report import ReportExtras
from training.studies.runner import Runner

CLIP_SECONDS, HOP_SAMPLES, STFT_SAMPLES, MEL_BAND_COUNT = 3, 512, 256, 64


def extract_stft(path: Path) -> FloatArray:
    """Frames of 16 ms, averaged four at a time."""
    power = (
        np.abs(
            librosa.stft(
                _read_centered_utterance(path), n_fft=STFT_SAMPLES, hop_length=HOP_SAMPLES // 4
            )
        )
        ** 2
    )
    return _convert_to_decibels(librosa.util.sync(power, list(range(0, power.shape[1], 4))))


def extract_mel(path: Path) -> FloatArray:
    return _convert_to_decibels(
        librosa.feature.melspectrogram(
            y=_read_centered_utterance(path), sr=SAMPLE_RATE, n_mels=MEL_BAND_COUNT
        )
    )


def extract_mfcc(path: Path) -> FloatArray:
    coefficients: FloatArray = librosa.feature.mfcc(
        y=_read_centered_utterance(path), sr=SAMPLE_RATE, n_mfcc=40
    ).T
    return coefficients


def build_small_cnn(shape: tuple[int, ...], class_count: int) -> keras.Model:
    """Wide pooling in time makes the network less sensitive to the position of a sound."""
    blocks = [
        [layers.Conv2D(width, 3), layers.MaxPool2D(pool), layers.ReLU()]
        for width, pool in ((24, (3, 2)), (64, (9, 2)))
    ]
    return _build_with_dense_layers(shape, blocks, class_count)


def build_deeper_cnn(shape: tuple[int, ...], class_count: int) -> keras.Model:
    blocks = [
        [
            layers.Conv2D(n, 3, padding="same"),
            layers.MaxPool2D(),
            FusedBatchNorm(momentum=0.9),
            layers.ReLU(),
        ]
        for n in (16, 32, 64, 64)
    ]
    return _build_with_dense_layers(shape, blocks, class_count)


def build_tables(corpora: Corpora, seed: int) -> list[Table]:
    network = partial(NetworkLearner, segments=_reshape_as_image, learning_rate=2e-3, anneal=True)
    small = [
        Method("cnn-stft", extract_stft, network(build_small_cnn, epochs=12), "23 on RAVDESS"),
        Method("cnn-mel", extract_mel, network(build_small_cnn, epochs=18), "38 on RAVDESS"),
        Method("cnn-mfcc", extract_mfcc, network(build_small_cnn, epochs=50), "68 on RAVDESS"),
    ]
    deeper = [
        Method(
            "deeper-cnn",
            extract_mfcc,
            network(build_deeper_cnn, epochs=15),
            "86 on RAVDESS with TESS",
        )
    ]
    first_corpus, *other_corpora = corpora
    plans = (
        [([first_corpus], small), ([first_corpus, *other_corpora], deeper)]
        if other_corpora
        else [([first_corpus], small + deeper)]
    )
    result = []
    for names, methods in plans:
        clips = [clip for name in names for clip in corpora[name]]
        protocols = {
            f"{RANDOM_PROTOCOL} 70/10/20": make_random_splits(len(clips), (0.7, 0.1, 0.2), seed),
            UNSEEN_SPEAKERS_PROTOCOL: make_speaker_folds(clips, seed),
        }
        result.append(
            Table(" with ".join(names), clips, methods + build_our_methods(clips), protocols)
        )
    return result


def write_extras(table: Table, runner: Runner, output_directory: Path) -> ReportExtras:
    clip = table.clips[0]
    _plot_features(clip.path, output_directory / "clip.png")
    return ReportExtras(
        figures={"clip.png": f"What the networks see of {clip.path.name} ({clip.label})"}
    )


def _plot_features(clip: Path, path: Path) -> None:
    samples = _read_centered_utterance(clip)
    figure = Figure((9, 8), layout="constrained")
    waveform, *panels = figure.subplots(4, sharex=True)
    waveform.plot(np.arange(len(samples)) / SAMPLE_RATE, samples, linewidth=0.4)
    waveform.set(title="Waveform", ylabel="Amplitude", xlim=(0, CLIP_SECONDS))
    views = (
        ("STFT", "Hz", extract_stft(clip), 0, SAMPLE_RATE / 2, "dB"),
        ("Mel spectrogram", "Band", extract_mel(clip), 0, MEL_BAND_COUNT, "dB"),
        ("MFCC, without the first", "Coefficient", extract_mfcc(clip)[:, 1:], 0.5, 39.5, ""),
    )
    for axes, (title, label, values, low, high, unit) in zip(panels, views, strict=True):
        image = axes.imshow(
            values.T, origin="lower", aspect="auto", extent=(0, CLIP_SECONDS, low, high)
        )
        figure.colorbar(image, label=unit, pad=0.01)
        axes.set(title=title, ylabel=label)
    panels[-1].set(xlabel="Seconds")
    figure.savefig(path, dpi=90)


def _read_centered_utterance(path: Path) -> FloatArray:
    length = CLIP_SECONDS * SAMPLE_RATE
    samples: FloatArray = librosa.util.pad_center(read_utterance(path)[:length], size=length)
    return samples


def _convert_to_decibels(power: FloatArray) -> FloatArray:
    result: FloatArray = librosa.power_to_db(power).T
    return result


def _reshape_as_image(values: FloatArray) -> FloatArray:
    return values[None, :, :, None]


def _build_with_dense_layers(
    shape: tuple[int, ...], blocks: list[list[keras.Layer]], class_count: int
) -> keras.Model:
    dense = [[layers.Dropout(0.3), layers.Dense(n, activation="relu")] for n in (128, 64)]
    inner = [layer for block in (*blocks, [layers.Flatten()], *dense) for layer in block]
    return keras.Sequential([keras.Input(shape), *inner, layers.Dense(class_count)])
