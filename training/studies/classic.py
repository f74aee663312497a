"""Kim's 2011 seminar: the mean of 20 MFCC, by nearest class mean and SVM, and across languages."""

from dataclasses import replace
from pathlib import Path

import librosa
import numpy as np
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from training.studies.audio import read_utterance
from training.studies.design import Corpora, Method, Table
from training.studies.learners import EstimatorLearner
from training.studies.ours import build_our_methods
from training.studies.protocols import (
    RANDOM_PROTOCOL,
    UNSEEN_SPEAKERS_PROTOCOL,
    make_cross_corpus_folds,
    make_random_splits,
    make_speaker_folds,
)

SAMPLE_CLIP_COUNT = 150


def extract_mean_mfcc(path: Path) -> FloatArray:
    samples = read_utterance(path)
    frames = librosa.feature.mfcc(y=samples, sr=SAMPLE_RATE, n_mfcc=20, n_fft=512, hop_length=256)
    mean: FloatArray = frames.mean(axis=1)
    return mean


def build_tables(corpora: Corpora, seed: int) -> list[Table]:
    methods = [
        Method(
            name,
            extract_mean_mfcc,
            EstimatorLearner(make_pipeline(StandardScaler(), estimator), np.ravel),
            published,
        )
        for name, estimator, published in (
            ("nearest-mean", NearestCentroid(), "47.0 on EMO-DB"),
            ("svm", SVC(), "38.0 on EMO-DB"),
        )
    ]
    first_corpus, clips = next(iter(corpora.items()))
    sample_count = min(SAMPLE_CLIP_COUNT, len(clips) * 9 // 20)
    fractions = sample_count / len(clips), 0.05, sample_count / len(clips)
    protocols = {
        f"{RANDOM_PROTOCOL} {sample_count} and {sample_count}": make_random_splits(
            len(clips), fractions, seed
        ),
        UNSEEN_SPEAKERS_PROTOCOL: make_speaker_folds(clips, seed),
    }
    tables = [Table(first_corpus, clips, methods + build_our_methods(clips), protocols)]
    common_labels = set.intersection(
        *({clip.label for clip in corpus_clips} for corpus_clips in corpora.values())
    )
    if len(corpora) > 1 and len(common_labels) > 1:
        clips = [
            clip
            for corpus_clips in corpora.values()
            for clip in corpus_clips
            if clip.label in common_labels
        ]
        protocols = {
            f"trained on {name}": make_cross_corpus_folds(clips, name, seed) for name in corpora
        }
        methods = [replace(method, published="") for method in methods]
        tables.append(Table("across corpora", clips, methods + build_our_methods(clips), protocols))
    return tables
