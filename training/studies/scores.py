"""A method's metrics, from the pooled test clips of a protocol's folds."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from sklearn import metrics

from streamer.arrays import FloatArray
from training.scoring.metrics import compute_class_report, compute_interval, compute_uar, to_percent
from training.studies.design import Fold, Method, Table
from training.studies.runner import FoldResult, FoldResults

_GROUP_NAMES_BY_SEX = {"f": "women", "m": "men"}


def score_table(table: Table, fold_results: FoldResults) -> dict[str, Any]:
    return {
        "title": table.title,
        "clips": len(table.clips),
        "speakers": len({clip.person for clip in table.clips}),
        "classes": table.classes,
        "protocols": {
            protocol: {
                "folds": len(folds),
                "tested": sum(len(fold.test) for fold in folds),
                "methods": {
                    m.name: _score_method(table, protocol, m, fold_results) for m in table.methods
                },
            }
            for protocol, folds in table.protocols.items()
        },
    }


def _score_method(
    table: Table, protocol: str, method: Method, fold_results: FoldResults
) -> dict[str, Any]:
    def get_predictions(name: str) -> FloatArray:
        return np.array(
            [
                table.classes[i]
                for fold_result in fold_results[protocol, name]
                for i in fold_result.predictions
            ]
        )

    def compute_speaker_interval(score: Callable[[FloatArray], float]) -> list[float] | None:
        return compute_interval(score, speakers) if len(set(speakers)) > 1 else None

    clips = [table.clips[row] for fold in table.protocols[protocol] for row in fold.test]
    labels, predictions = np.array([clip.label for clip in clips]), get_predictions(method.name)
    speakers, method_results = (
        np.array([repr(clip.person) for clip in clips]),
        fold_results[protocol, method.name],
    )
    groups = (
        [_GROUP_NAMES_BY_SEX.get(clip.sex, "") for clip in clips],
        [clip.corpus for clip in clips],
    )
    by_sex, by_corpus = (_score_by_group(np.array(names), labels, predictions) for names in groups)
    result = {
        "published": method.published if protocol == next(iter(table.protocols)) else "",
        **compute_class_report(labels, predictions, table.classes),
        "uar_interval": compute_speaker_interval(
            lambda rows: compute_uar(labels[rows], predictions[rows])
        ),
        "fold_uar": _score_folds(table.protocols[protocol], labels, predictions),
        "macro_precision": _compute_macro_precision(labels, predictions),
        "macro_precision_interval": compute_speaker_interval(
            lambda rows: _compute_macro_precision(labels[rows], predictions[rows])
        ),
        "macro_f1": to_percent(metrics.f1_score(labels, predictions, average="macro")),
        "micro_f1": to_percent(metrics.f1_score(labels, predictions, average="micro")),
        "kappa": _compute_kappa(labels, predictions),
        "by_sex": by_sex,
        "by_corpus": by_corpus if len(by_corpus) > 1 else {},
        "parameters": method_results[0].parameters,
        "training_seconds": round(
            float(np.mean([fold_result.seconds for fold_result in method_results])), 2
        ),
        "curves": _average_curves(method_results),
    }
    if (protocol, method.baseline) in fold_results:
        baseline_predictions = get_predictions(method.baseline)

        def compute_gain(rows: FloatArray) -> float:
            return round(
                compute_uar(labels[rows], predictions[rows])
                - compute_uar(labels[rows], baseline_predictions[rows]),
                1,
            )

        overall_gain = compute_gain(np.arange(len(labels)))
        result["gain"] = {
            "over": method.baseline,
            "uar": overall_gain,
            "interval": compute_speaker_interval(compute_gain),
        }
    return result


def _score_folds(
    folds: Sequence[Fold], labels: FloatArray, predictions: FloatArray
) -> dict[str, Any]:
    """Return each fold's UAR, over the classes that it has, with their mean and deviation."""
    fold_indices = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
    masks = (fold_indices == index for index in range(len(folds)))
    values = [compute_uar(labels[rows], predictions[rows]) for rows in masks]
    return {
        "mean": round(float(np.mean(values)), 1),
        "std": round(float(np.std(values)), 1),
        "values": values,
    }


def _compute_kappa(labels: FloatArray, predictions: FloatArray) -> float:
    has_several_classes = len({*labels, *predictions}) > 1  # Otherwise kappa is undefined.
    return (
        round(float(metrics.cohen_kappa_score(labels, predictions)), 3)
        if has_several_classes
        else 0.0
    )


def _compute_macro_precision(labels: FloatArray, predictions: FloatArray) -> float:
    masks = (predictions == name for name in np.unique(labels))
    return to_percent(
        np.mean([np.sum(rows & (labels == predictions)) / max(rows.sum(), 1) for rows in masks])
    )


def _score_by_group(
    groups: FloatArray, labels: FloatArray, predictions: FloatArray
) -> dict[str, Any]:
    result = {}
    for name in sorted(set(groups.tolist()) - {""}):
        rows = groups == name
        report = compute_class_report(
            labels[rows], predictions[rows], sorted(set(labels[rows].tolist()))
        )
        result[name] = {key: report[key] for key in ("accuracy", "uar", "classes")}
    return result


def _average_curves(fold_results: Sequence[FoldResult]) -> dict[str, list[float]]:
    """Return each metric per epoch, averaged over the folds that reached that epoch."""
    curves = defaultdict(list)
    for epochs in zip_longest(*(fold_result.curves for fold_result in fold_results)):
        for name in sorted(next(filter(None, epochs)).keys() - {"seconds"}):
            mean = np.mean([epoch[name] for epoch in epochs if epoch])
            curves[name].append(round(float(mean), 3 if "loss" in name else 1))
    return dict(curves)
