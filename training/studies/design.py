"""The types of a study: tables of methods, each evaluated under one or more protocols."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from streamer.arrays import FloatArray
from training.cache import compute_digest
from training.data.clips import Clip

Corpora = dict[str, list[Clip]]
FeatureExtractor = Callable[[Path], Any]


@dataclass(frozen=True)
class Examples:
    features: Sequence[Any]  # One item per clip, from `Method.extract_features`.
    labels: FloatArray  # Class indices.
    speakers: FloatArray  # Speaker indices.


@dataclass(frozen=True)
class FitTask:
    """The input of `Learner.fit`, which excludes the test clips."""

    train: Examples
    validation: Examples
    class_count: int
    seed: int
    epochs: int | None  # Overrides the learner's epoch count.
    checkpoint_path: Path


@dataclass(frozen=True)
class FittedModel:
    predict: Callable[[Sequence[Any]], FloatArray]  # Maps features to class indices.
    training_seconds: float
    curves: list[dict[str, float]] = field(default_factory=list)
    parameter_count: int | None = None


class Learner(Protocol):
    def fit(self, task: FitTask) -> FittedModel: ...


@dataclass(frozen=True)
class Method:
    name: str
    extract_features: FeatureExtractor  # Cached under the function's name.
    learner: Learner
    published: str = ""
    baseline: str = ""  # The name of a method that this one should be compared with.
    # Maps the features and speaker indices of one split to new features. It receives no labels.
    normalize: Callable[[Sequence[Any], FloatArray], Sequence[Any]] | None = None
    is_default: bool = True  # Otherwise the method runs only if `--only` names it.


@dataclass(frozen=True)
class Fold:
    """Indices into a table's clips."""

    train: list[int]
    validation: list[int]
    test: list[int]


@dataclass(frozen=True)
class Table:
    title: str
    clips: Sequence[Clip]
    methods: Sequence[Method]
    protocols: Mapping[str, Sequence[Fold]]  # The paper's protocol comes first.

    @property
    def classes(self) -> list[str]:
        return sorted({clip.label for clip in self.clips})


def compute_data_digest(clips: Iterable[Clip]) -> str:
    """Return a hash of the content and the label of every clip."""
    return compute_digest(*(part for clip in clips for part in (clip.path, clip.label)))
