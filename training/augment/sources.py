"""The sounds that training windows are mixed from, with their targets."""

from dataclasses import dataclass, field

import numpy as np

from streamer.analysis.labels import EMOTIONS
from streamer.arrays import FloatArray
from training.augment.rendering import Rendering

CLIP_VECTOR_WIDTH, FRAME_VECTOR_WIDTH, TAG_COUNT = 128, 96, 96
FRAMES_PER_VECTOR, FRAMES_PER_TAG_ROW = 4, 24


@dataclass(frozen=True)
class TeacherTargets:
    """What the teachers make of a recording. A target of zeros, or with no rows, is not trained."""

    emotion: FloatArray = field(default_factory=lambda: np.zeros(len(EMOTIONS)))
    clip_vector: FloatArray = field(default_factory=lambda: np.zeros(CLIP_VECTOR_WIDTH))
    frame_vectors: FloatArray = field(default_factory=lambda: np.zeros((0, FRAME_VECTOR_WIDTH)))
    tags: FloatArray = field(default_factory=lambda: np.zeros((0, TAG_COUNT)))


@dataclass(frozen=True)
class Source:
    """One recording or synthetic sound."""

    group: str
    renderings: list[Rendering]
    classes: tuple[str, ...]  # Any of these is a right answer.
    activities: tuple[str, ...]
    corpus: str = ""
    speaker: str = ""
    label: str = ""
    is_talk: bool = False  # Ordinary speech, for which `neutral` is only an assumption.
    targets: TeacherTargets = field(default_factory=TeacherTargets)
    weight: float = 1.0  # Multiplies its probability within its group.
