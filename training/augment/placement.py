"""Decides which sounds a batch of windows holds, and where."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from streamer.analysis.mfcc import CONTEXT_FRAMES, WINDOW_FRAMES
from streamer.arrays import FloatArray
from training.augment.bank import SourceBank, WeightedSampler
from training.augment.groups import GROUPS

FRAME_COUNT = CONTEXT_FRAMES + WINDOW_FRAMES
_FRAMES = np.arange(FRAME_COUNT)
_SEQUENCE_LENGTH = 4


@dataclass(frozen=True)
class Track:
    """At most one sound in each window of a batch."""

    sources: FloatArray  # (windows,)
    renderings: FloatArray  # (windows,)
    rows: FloatArray  # (windows, frames) of the bank's frames; 0 where the sound is absent.
    gain_db: FloatArray  # (windows,)


class TrackPlacer:
    def __init__(self, bank: SourceBank) -> None:
        self._bank = bank
        self._sampler = bank.make_sampler({name: group.share for name, group in GROUPS.items()})

    def place_sequence(self, rng: Generator, count: int) -> list[Track]:
        """Return sounds that follow each other, the last one first. They do not overlap."""
        bank, tracks = self._bank, list[Track]()
        sources = self._sampler.draw_indices(rng, count)
        is_present, next_start = np.ones(count, bool), np.zeros(count, int)
        continuation = np.where(
            rng.random(count) < np.where(bank.is_voice[sources], 0.45, 0.6), 0.9, 0
        )
        max_gap = np.where(bank.is_spoken[sources], 40, np.exp(rng.uniform(1, 4.8, count)))
        for index in range(_SEQUENCE_LENGTH):
            renderings = bank.renderings.draw_rows(rng, sources)
            first_row, row_count = self._crop_phrases(rng, sources, renderings)
            pace = rng.uniform(np.where(bank.is_spoken[sources], 0.9, 0.72), 1.1)
            length = np.maximum((row_count / pace).astype(int), 1)
            if index:
                end = next_start - (rng.random(count) * max_gap).astype(int)
            else:
                end = FRAME_COUNT + _draw_overhang(rng, length)
            next_start = end - length
            offsets = _FRAMES - next_start[:, None]
            is_inside = (offsets >= 0) & (offsets < length[:, None]) & is_present[:, None]
            rows = (first_row[:, None] + (offsets * pace[:, None]).astype(int)) * is_inside
            tracks.append(Track(sources, renderings, rows, rng.uniform(-4, 4, count)))
            is_present &= rng.random(count) < continuation
            sources = self._draw_neighbors(rng, sources)
        return tracks

    def place_interruption(
        self, rng: Generator, sampler: WeightedSampler, is_present: FloatArray, gain_db: FloatArray
    ) -> Track:
        """Return the first second of a sound, anywhere in the window."""
        count, bank = len(is_present), self._bank
        sources = sampler.draw_indices(rng, count)
        renderings = bank.renderings.draw_rows(rng, sources)
        offsets = _FRAMES - rng.integers(-10, FRAME_COUNT, (count, 1))
        length = np.minimum(bank.frames.lengths[renderings], 50) * is_present
        is_inside = (offsets >= 0) & (offsets < length[:, None])
        rows = (bank.frames.starts[renderings, None] + offsets) * is_inside
        return Track(sources, renderings, rows, gain_db)

    def place_background(
        self, rng: Generator, sampler: WeightedSampler, is_present: FloatArray, gain_db: FloatArray
    ) -> Track:
        """Return a sound that is looped to fill the window."""
        bank, sources = self._bank, sampler.draw_indices(rng, len(is_present))
        renderings = bank.renderings.draw_rows(rng, sources)
        lengths = bank.frames.lengths[renderings, None]
        offsets = (_FRAMES + rng.integers(np.maximum(lengths - FRAME_COUNT, 1))) % lengths
        rows = (bank.frames.starts[renderings, None] + offsets) * is_present[:, None]
        return Track(sources, renderings, rows, gain_db)

    def _draw_neighbors(self, rng: Generator, sources: FloatArray) -> FloatArray:
        """Return sources with the same speaker and label, the same speaker, or neither."""
        choice = rng.random(len(sources))
        return np.select(
            [choice < 0.6, choice < 0.82],
            [
                self._bank.same_label.draw_rows(rng, sources),
                self._bank.same_speaker.draw_rows(rng, sources),
            ],
            self._sampler.draw_indices(rng, len(sources)),
        )

    def _crop_phrases(
        self, rng: Generator, sources: FloatArray, renderings: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return each sound's first row and row count.

        Most talk is cut at quiet frames, so that its length does not identify its corpus.
        """
        bank, count = self._bank, len(sources)
        starts, lengths = bank.frames.starts[renderings], bank.frames.lengths[renderings]
        phrase_lengths = np.exp(rng.uniform(np.log(20), np.log(150), count)).astype(int)
        slack = lengths - phrase_lengths - 16
        is_cropped = (slack > 0) & (rng.random(count) < 0.55) & bank.is_talk[sources]
        first = starts + (rng.random(count) * slack).astype(int)
        edges = np.stack([first, first + phrase_lengths + 4]) * is_cropped
        edges += bank.levels[edges[..., None] + np.arange(8)].max(axis=-1).argmin(axis=-1)
        return (
            np.where(is_cropped, edges[0], starts),
            np.where(is_cropped, edges[1] - edges[0], lengths),
        )


def _draw_overhang(rng: Generator, length: FloatArray) -> FloatArray:
    """Return how many frames of each sound lie after the window; below 0, how long ago it ended."""
    count = len(length)
    is_ongoing = rng.random(count) < np.where(length > 250, 0.8, 0.15)
    earliest = np.where(rng.random(count) < 0.2, -110, -30)
    overhang = np.where(
        is_ongoing, rng.random(count) * np.maximum(length - 30, 1), rng.uniform(earliest, 15)
    )
    return overhang.astype(int)
