"""Plots of results."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from streamer.analysis.decision import SENSITIVITIES
from training.simulation.conditions import CONDITIONS

_NIGHTS_PER_DAY = 3
_RECALL_ROWS = {
    "Six calls": [f"six calls: {name}" for name in CONDITIONS],
    "Six moans": [f"six moans: {name}" for name in CONDITIONS],
    "One scream": [f"one scream: {name}" for name in CONDITIONS],
    "Distressed speech": [f"distressed speech, {name} language" for name in ("trained", "unseen")],
}


def plot_confusion(confusion: dict[str, dict[str, int]], title: str, path: Path) -> None:
    counts = np.array([list(row.values()) for row in confusion.values()])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    figure = Figure((6, 5), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        color = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, str(count), ha="center", va="center", color=color)
    axes.set_xticks(
        range(counts.shape[1]),
        list(next(iter(confusion.values()))),
        rotation=35,
        ha="right",
        parse_math=False,
    )
    axes.set_yticks(range(len(counts)), list(confusion), parse_math=False)
    axes.set(xlabel="Predicted", ylabel="Labelled")
    axes.set_title(title, parse_math=False)
    figure.savefig(path, dpi=90)


def plot_curves(curves: list[dict[str, float]], path: Path) -> None:
    figure = Figure((9, 3.5), layout="constrained")
    loss, scores = figure.subplots(1, 2)
    numbers = [epoch.get("epoch", number) for number, epoch in enumerate(curves, 1)]
    names = (name for epoch in curves for name in epoch if name not in ("epoch", "seconds"))
    for name in dict.fromkeys(names):
        axes = loss if "loss" in name else scores
        axes.plot(
            numbers,
            [epoch.get(name, np.nan) for epoch in curves],
            ".-",
            ms=3,
            label=name,
        )
    for axes, label in (loss, "Loss"), (scores, "Percent"):
        axes.set(xlabel="Epoch", ylabel=label)
        axes.grid(alpha=0.3)
        axes.set_visible(bool(axes.lines))
        if axes.lines:
            axes.legend()
    figure.savefig(path, dpi=90)


def plot_recall(results_by_model: Mapping[str, Any], path: Path) -> None:
    """Draw each kind's mean recall against all false alerts, with a point for each sensitivity."""
    figure = Figure((11, 3.4), layout="constrained")
    panels = figure.subplots(1, len(_RECALL_ROWS), sharex=True, sharey=True)
    for axes, (title, rows) in zip(panels, _RECALL_ROWS.items(), strict=True):
        for name, results in sorted(results_by_model.items()):
            false_alerts = [
                results["false_alerts_in_a_day"][s] / _NIGHTS_PER_DAY for s in SENSITIVITIES
            ]
            recall = [np.mean([results["alerts"][row][s] for row in rows]) for s in SENSITIVITIES]
            axes.plot(false_alerts, recall, "o-", label=name)
            for level, *point in zip(SENSITIVITIES, false_alerts, recall, strict=True):
                axes.annotate(level, point, (4, -11), textcoords="offset points", fontsize=7)
        axes.set(title=title, ylim=(0, 102))
        axes.margins(x=0.12)
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("Scenes that alert, %")
    panels[0].legend(loc="lower right")
    figure.supxlabel("False alerts of all causes in 8 hours of the noisy day", fontsize=10)
    figure.savefig(path, dpi=90)
