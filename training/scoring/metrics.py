"""Scores of labels and probabilities."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn import metrics

from streamer.analysis.labels import EMOTIONS
from streamer.arrays import FloatArray

MISSED = "no speech"


def choose_class(probabilities: Sequence[float] | FloatArray | None, classes: Sequence[str]) -> str:
    """Return the most probable of a corpus's own classes. Where it has no calm, calm is neutral."""
    if probabilities is None:
        return MISSED
    scores = dict(zip(EMOTIONS, probabilities, strict=True))
    if "calm" not in classes:
        scores["neutral"] += scores["calm"]
    return max(classes, key=scores.__getitem__)


def compute_uar(
    truth: Sequence[str] | FloatArray, predictions: Sequence[str] | FloatArray
) -> float:
    """Return the mean of the classes' recalls, in percent."""
    truth, predictions = np.asarray(truth), np.asarray(predictions)
    return to_percent(
        np.mean([np.mean(predictions[truth == name] == name) for name in np.unique(truth)])
    )


def compute_interval(score: Callable[[FloatArray], float], speakers: FloatArray) -> list[float]:
    """Return a 95% interval of the score of some rows, from drawing speakers with replacement."""
    rng = np.random.default_rng(0)
    groups = [np.flatnonzero(speakers == speaker) for speaker in np.unique(speakers)]
    draws = (
        np.concatenate([groups[i] for i in rng.integers(len(groups), size=len(groups))])
        for _ in range(400)
    )
    return [round(float(value), 1) for value in np.percentile([*map(score, draws)], (2.5, 97.5))]


def compute_uar_interval(
    truth: FloatArray, predictions: FloatArray, speakers: FloatArray
) -> list[float]:
    return compute_interval(lambda rows: compute_uar(truth[rows], predictions[rows]), speakers)


def compute_class_report(
    truth: FloatArray, predictions: FloatArray, classes: Sequence[str]
) -> dict[str, Any]:
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        truth, predictions, labels=classes, average=None, zero_division=0
    )
    columns = [*classes, *[MISSED] * bool(np.any(predictions == MISSED))]
    return {
        "uar": compute_uar(truth, predictions),
        "accuracy": to_percent(np.mean(truth == predictions)),
        "classes": {
            name: {"precision": to_percent(p), "recall": to_percent(r), "f1": to_percent(f)}
            for name, p, r, f in zip(classes, precision, recall, f1, strict=True)
        },
        "confusion": {
            name: {
                column: int(np.sum((truth == name) & (predictions == column))) for column in columns
            }
            for name in classes
        },
    }


def compute_calibration_error(confidence: FloatArray, is_right: FloatArray) -> float:
    """Return the expected calibration error over ten equal bins."""
    bins = np.minimum((confidence * 10).astype(int), 9)
    return round(float(np.abs(np.bincount(bins, is_right - confidence)).sum() / len(bins)), 3)


def to_percent(share: Any) -> float:
    return round(100 * float(share), 1)
