"""All sources in flat arrays, so that a whole batch is drawn and gathered at once."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import groupby

import numpy as np
from numpy.random import Generator

from streamer.analysis.labels import ACTIVITIES, EMOTIONS, SOUND_CLASSES
from streamer.arrays import FloatArray
from training.augment.groups import GROUPS, SPOKEN_GROUPS
from training.augment.sources import Source

# CREMA-D has the most speakers, and the labels of ASVP-ESD's speech are the least reliable.
_CORPUS_WEIGHTS = {"crema-d": 2, "asvp-speech": 0.3}


class WeightedSampler:
    """Draws indices in proportion to `weights`."""

    def __init__(self, weights: FloatArray) -> None:
        self._cumulative = np.cumsum(weights)

    def draw_indices(self, rng: Generator, count: int) -> FloatArray:
        points = rng.random(count) * self._cumulative[-1]
        indices: FloatArray = np.searchsorted(self._cumulative, points, "right")
        return indices


class Ranges:
    """Consecutive runs of rows in a flat array: one run for each item."""

    def __init__(
        self, starts: Sequence[int] | FloatArray, lengths: Sequence[int] | FloatArray
    ) -> None:
        self.starts, self.lengths = np.asarray(starts), np.asarray(lengths)

    def draw_rows(self, rng: Generator, items: FloatArray) -> FloatArray:
        rows: FloatArray = self.starts[items] + rng.integers(self.lengths[items])
        return rows

    def find_rows(self, items: FloatArray, offsets: FloatArray) -> FloatArray:
        """Clamp `offsets` to each item's run. An empty run gives row 0."""
        lengths = self.lengths[items]
        return np.where(lengths > 0, self.starts[items] + np.clip(offsets, 0, lengths - 1), 0)


class SourceBank:
    def __init__(self, sources: Sequence[Source]) -> None:
        sources = sorted(sources, key=lambda s: (s.group, s.corpus, s.speaker, s.label))
        renderings = [rendering for source in sources for rendering in source.renderings]
        self._groups = np.array([source.group for source in sources])
        self._weights = _compute_weights(sources)

        # By frame.
        self.levels, self.frames = _concatenate([r.levels for r in renderings], np.uint8)
        self.active, _ = _concatenate([r.active for r in renderings], bool)
        # By rendering.
        self.speed = np.array([r.speed for r in renderings])
        self.first_frame = np.array([r.first_frame for r in renderings])
        self.is_whispered = np.array([r.is_whispered for r in renderings])
        # By source.
        counts = [len(source.renderings) for source in sources]
        self.renderings = Ranges(np.cumsum(counts) - counts, counts)
        self.same_speaker = _find_runs([_get_speaker_key(s) for s in sources])
        self.same_label = _find_runs([(_get_speaker_key(s), s.label) for s in sources])
        self.is_spoken = np.isin(self._groups, SPOKEN_GROUPS)
        self.is_voice = np.array([GROUPS[source.group].is_voice for source in sources])
        self.is_talk = np.array([source.is_talk for source in sources])
        self.is_disgust = np.array([source.label == "disgust" for source in sources])
        self.classes = np.array([_make_mask(SOUND_CLASSES, s.classes) for s in sources])
        self.activities = np.array([_make_mask(ACTIVITIES, s.activities) for s in sources])
        self.corpus_emotions = _find_corpus_emotions(sources)
        targets = [source.targets for source in sources]
        self.emotion = np.array([target.emotion for target in targets], np.float32)
        self.clip_vector = np.array([target.clip_vector for target in targets], np.float32)
        self.vectors, self.vector_rows = _concatenate([t.frame_vectors for t in targets], "f4")
        self.tags, self.tag_rows = _concatenate([target.tags for target in targets], "f4")

    def make_sampler(self, shares: Mapping[str, float]) -> WeightedSampler:
        """Return a sampler of sources. Groups without sources are left out."""
        weights = np.zeros(len(self._groups))
        for group, share in shares.items():
            if (is_member := self._groups == group).any():
                weights[is_member] = self._weights[is_member] * share
                weights[is_member] /= self._weights[is_member].sum()
        return WeightedSampler(weights)


def _concatenate(arrays: Sequence[FloatArray], dtype: type | str) -> tuple[FloatArray, Ranges]:
    """Row 0 of the result is zeros, and stands for no row."""
    lengths = np.array([len(array) for array in arrays])
    zeros = np.zeros((1, *arrays[0].shape[1:]), dtype)
    joined = np.concatenate([zeros, *arrays], dtype=dtype)
    return joined, Ranges(1 + np.cumsum(lengths) - lengths, lengths)


def _find_runs(keys: Sequence[Hashable]) -> Ranges:
    """Return, for each key, the run of equal keys that contains it."""
    lengths = np.array([len(list(run)) for _, run in groupby(keys)])
    return Ranges(np.repeat(np.cumsum(lengths) - lengths, lengths), np.repeat(lengths, lengths))


def _get_speaker_key(source: Source) -> tuple[str, str, str]:
    return source.group, source.corpus, source.speaker


def _make_mask(names: Sequence[str], selected: Collection[str]) -> list[bool]:
    return [name in selected for name in names]


def _compute_weights(sources: Sequence[Source]) -> FloatArray:
    """Favour speakers with few clips, and labels that are rare in their corpus or group."""
    speaker_counts = Counter(map(_get_speaker_key, sources))
    label_counts = Counter((source.group, source.corpus, source.label) for source in sources)
    largest = {key[:2]: count for key, count in reversed(label_counts.most_common())}
    weights = []
    for source in sources:
        label_count = label_counts[source.group, source.corpus, source.label]
        if source.group in SPOKEN_GROUPS:
            balance = min(largest[source.group, source.corpus] / label_count, 3)
        else:
            balance = label_count**-0.3
        speaker_count = speaker_counts[_get_speaker_key(source)] if source.speaker else 1
        weight = source.weight * _CORPUS_WEIGHTS.get(source.corpus, 1)
        weights.append(weight * balance / speaker_count**0.4)
    return np.array(weights)


def _find_corpus_emotions(sources: Sequence[Source]) -> FloatArray:
    """Return, for each source, which emotions its corpus has. For talk, that is all of them."""
    labels: dict[str, set[str]] = {}
    for source in sources:
        if source.group in SPOKEN_GROUPS and not source.is_talk:
            labels.setdefault(source.corpus, set()).add(source.label)
    names = (EMOTIONS if s.is_talk else labels.get(s.corpus, EMOTIONS) for s in sources)
    return np.array([_make_mask(EMOTIONS, selected) for selected in names], np.float32)
