"""What a frozen speech encoder makes of the training clips: soft labels and embeddings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import normalize, scale

from streamer.analysis.labels import EMOTIONS
from streamer.arrays import FloatArray
from training.augment.sources import CLIP_VECTOR_WIDTH, FRAME_VECTOR_WIDTH, TeacherTargets
from training.cache import compute_by_clip
from training.data.activity import trim_silence
from training.data.clips import Clip
from training.hub import translate_load_errors

_TEACHER_SHARE = 0.4
_MIN_CLIPS_PER_SPEAKER = 4  # Fewer give no usable mean of the speaker's voice.


def make_label_targets(clip: Clip) -> TeacherTargets:
    """Return the targets without a teacher: a spoken clip's label, slightly smoothed."""
    if clip.kind not in ("speech", "talk"):
        return TeacherTargets()
    return TeacherTargets(0.96 * _encode_label(clip) + 0.005)


def compute_teacher_targets(
    repository: str, clips: Sequence[Clip], audio: Mapping[Clip, FloatArray], cache_directory: Path
) -> dict[Clip, TeacherTargets]:
    clips = sorted(clips, key=lambda clip: len(audio[clip]))  # Then the batches are full.
    means, steps = zip(*encode_clips(repository, clips, audio, cache_directory), strict=True)
    indices_by_person = defaultdict(list)
    for index, clip in enumerate(clips):
        indices_by_person[clip.person].append(index)
    pooled, people = scale(np.stack(means)), np.full(len(clips), -1)
    # The teacher may know the speaker, which the student never will. What is left is the manner.
    for number, indices in enumerate(indices_by_person.values()):
        if clips[indices[0]].speaker and len(indices) >= _MIN_CLIPS_PER_SPEAKER:
            pooled[indices] -= pooled[indices].mean(axis=0)
            people[indices] = number
    emotions = np.stack([make_label_targets(clip).emotion for clip in clips])
    clip_vectors = np.zeros((len(clips), CLIP_VECTOR_WIDTH))
    for kind in "speech", "wordless":
        rows = np.flatnonzero((people >= 0) & np.array([clip.kind == kind for clip in clips]))
        if len(set(people[rows])) < 2:
            continue
        pca = PCA(min(CLIP_VECTOR_WIDTH, len(rows)), random_state=0)
        clip_vectors[rows, : pca.n_components] = normalize(pca.fit_transform(pooled[rows]))
        if kind == "speech":
            labels = np.stack([_encode_label(clips[row]) for row in rows])
            predictions = _predict_cross_validated(pooled[rows], labels, people[rows])
            emotions[rows] = labels + _TEACHER_SHARE * (predictions - labels)
    frame_vectors = _compute_frame_vectors(steps, list(indices_by_person.values()))
    targets = map(TeacherTargets, emotions, clip_vectors, frame_vectors, strict=True)
    return dict(zip(clips, targets, strict=True))


def encode_clips(
    repository: str, clips: Sequence[Clip], audio: Mapping[Clip, FloatArray], cache_directory: Path
) -> list[tuple[FloatArray, FloatArray]]:
    from training.fitting.whisper import WhisperEncoder

    @cache
    def load_encoder() -> WhisperEncoder:
        with translate_load_errors(f"{repository} as a Whisper teacher"):
            return WhisperEncoder(repository)

    return compute_by_clip(
        cache_directory,
        "whisper",
        clips,
        lambda shard: lambda: load_encoder().encode([trim_silence(audio[c]) for c in shard]),
        repository,
        is_parallel=False,
    )


def _encode_label(clip: Clip) -> FloatArray:
    return np.equal(EMOTIONS, "neutral" if clip.kind == "talk" else clip.label).astype(float)


def _compute_frame_vectors(
    steps: Sequence[FloatArray], people: Sequence[list[int]]
) -> list[FloatArray]:
    """Return the principal components of each step, less the speaker's mean, over 160 ms."""
    sample = np.vstack(steps[:: len(steps) // 1000 + 1], dtype=np.float32)
    spread = sample.std(axis=0)
    pca = PCA(min(FRAME_VECTOR_WIDTH, len(sample)), svd_solver="covariance_eigh")
    axes = pca.fit(sample / spread).components_ / spread
    axes = np.pad(axes, ((0, FRAME_VECTOR_WIDTH - len(axes)), (0, 0))).T
    vectors = [values.astype(np.float32) @ axes for values in steps]
    for indices in people:
        mean = np.vstack([vectors[index] for index in indices]).mean(axis=0)
        for index in indices:
            centered = vectors[index] - mean
            smoothed = centered + np.vstack([centered[:1], centered[:-1]])
            vectors[index] = smoothed / (np.linalg.norm(smoothed, axis=1, keepdims=True) + 1e-9)
    return vectors


def _predict_cross_validated(
    features: FloatArray, labels: FloatArray, people: FloatArray
) -> FloatArray:
    """Return each clip's probabilities from a classifier that was not fitted on its speaker."""
    classes, predictions = labels.argmax(axis=1), np.zeros_like(labels)
    for train, test in GroupKFold(min(5, len(set(people)))).split(features, groups=people):
        probe = LogisticRegression(alpha=200, max_iter=200).fit(features[train], classes[train])
        predictions[np.ix_(test, probe.classes_)] = probe.predict_proba(features[test])
    return predictions
