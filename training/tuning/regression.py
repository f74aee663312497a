"""Fits each rule's logistic regression to the observations of labelled scenes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from streamer.arrays import FloatArray
from streamer.rules.noise_floor import NoiseFloor
from streamer.rules.observations import NEUTRAL_FEATURES, SUPPORTING_FEATURES, Observation, Observer
from training.simulation.distress_scenes import AMID
from training.simulation.scene import Label, Trial
from training.simulation.stage import Range

_L2_PENALTY = 0.004  # Against a mean loss; it keeps the weights of correlated features small.
# Other sounds precede most false alerts. Without this, the fit would let them veto real distress.
_AMID_WEIGHT = 5


@dataclass(frozen=True)
class ObservedTrial:
    label: Label
    spans: Sequence[Range]
    seconds: float
    observations: dict[str, list[Observation]]  # By rule.


def observe_trial(trial: Trial) -> ObservedTrial:
    observer, noise_floor, observations = Observer(), NoiseFloor(), []
    for estimate in trial.estimates:
        observations += observer.process_estimate(estimate, noise_floor.update(estimate))[0]
    by_rule: dict[str, list[Observation]] = {}
    for observation in observations + observer.flush()[0]:
        by_rule.setdefault(observation.rule, []).append(observation)
    return ObservedTrial(trial.label, trial.spans, trial.estimates[-1].offset, by_rule)


def fit_weights(rule: str, trials: Sequence[ObservedTrial]) -> tuple[dict[str, float], float]:
    """Return the weights and the bias. Both classes weigh the same, and large rows count less."""
    examples = [
        (observation.features, trial.label.rule == rule, trial.label.rows[0])
        for trial in trials
        for observation in _select_examples(rule, trial)
    ]
    features, is_positive, rows = zip(*examples, strict=True)
    labels, row_sizes = np.array(is_positive), Counter(rows)
    weights = np.array(
        [row_sizes[row] ** -0.5 * (_AMID_WEIGHT if row.endswith(AMID) else 1) for row in rows]
    )
    for is_member in labels, ~labels:
        weights[is_member] /= 2 * weights[is_member].sum()
    names = list(features[0])
    matrix = np.array([[*(values[name] for name in names), 1] for values in features])
    signs = np.where(labels, 1, -1)

    def compute_loss(coefficients: FloatArray) -> tuple[float, FloatArray]:
        margins, penalized = signs * (matrix @ coefficients), np.append(coefficients[:-1], 0)
        loss = weights @ np.logaddexp(0, -margins) + _L2_PENALTY / 2 * penalized @ penalized
        return loss, _L2_PENALTY * penalized - (weights * signs * expit(-margins)) @ matrix

    bounds = [*map(_get_bounds, names), (None, None)]
    result = minimize(compute_loss, np.zeros(len(bounds)), jac=True, bounds=bounds)
    *coefficients, bias = result.x.round(2).tolist()
    return {name: value for name, value in zip(names, coefficients, strict=True) if value}, bias


def _get_bounds(feature: str) -> tuple[int | None, int | None]:
    if feature in NEUTRAL_FEATURES:
        return None, None
    return (0, None) if feature in SUPPORTING_FEATURES else (None, 0)


def _select_examples(rule: str, trial: ObservedTrial) -> list[Observation]:
    """Distress of another kind is no example for `rule`, either way."""
    observations = trial.observations.get(rule, [])
    if trial.label.rule is None:
        return [] if trial.label.tolerated_rule == rule else observations
    if trial.label.rule != rule:
        return []
    matches = [
        observation
        for observation in observations
        if observation.positive_scale
        and any(
            start < observation.span.end and observation.span.start < end
            for start, end in trial.spans
        )
    ]
    if rule == "scream":  # One hop of a scream is enough, so only its best is an example.
        return sorted(matches, key=lambda observation: observation.features["scream"])[-1:]
    return matches
