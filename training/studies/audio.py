"""Audio loading and padding for the studies' feature extractors."""

from pathlib import Path

import numpy as np

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from streamer.audio.files import read_nonempty_blocks
from streamer.errors import TonewatchError
from training.data.activity import trim_silence

MIN_SECONDS, MAX_SECONDS = 0.15, 120


def read_clip(path: Path) -> FloatArray:
    blocks, sample_count = [], 0
    for block in read_nonempty_blocks(path):
        blocks.append(block)
        if (sample_count := sample_count + len(block)) > MAX_SECONDS * SAMPLE_RATE:
            raise TonewatchError(f"{path}: longer than {MAX_SECONDS} s; cut it into utterances")
    if sample_count < MIN_SECONDS * SAMPLE_RATE:
        raise TonewatchError(f"{path}: too short; the minimum is {MIN_SECONDS} s")
    return np.concatenate(blocks)


def read_utterance(path: Path) -> FloatArray:
    """Return a clip without leading and trailing silence."""
    return trim_silence(read_clip(path))


def pad_or_truncate(frames: FloatArray, length: int) -> FloatArray:
    """Return `length` frames. The padding is NaN, which a learner replaces with the mean."""
    padding = [(0, max(length - len(frames), 0))] + [(0, 0)] * (frames.ndim - 1)
    return np.pad(frames[:length].astype(np.float32), padding, constant_values=np.nan)
