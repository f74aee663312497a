"""Shares a budget of false alerts among the rules, so that they find the most distress."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from streamer.analysis.decision import RuleParameters
from streamer.arrays import FloatArray
from streamer.rules.rule import RULES, Rule
from training.simulation import harmless_scenes as harmless
from training.tuning.regression import ObservedTrial

FALSE_ALERTS_PER_NIGHT = {"low": 2.0, "normal": 5.0, "high": 13.5}
_NIGHT_SECONDS = 8 * 3600
# A night is a third of the simulated day, and so many of these short scenes.
_SCENES_PER_NIGHT = {
    harmless.CATS: 2,
    harmless.HOUSEHOLD: 4,
    harmless.BODY_SOUNDS: 4,
    harmless.COUGHS: 1,
    harmless.TELEPHONE_CALLS: 1,
    harmless.LIVELY_TALK: 1,
    harmless.STRAY_WORDS: 1,
    harmless.STRAY_MOANS: 0.5,
    "one calm word": 3,
    f"{harmless.NEUTRAL_SPEECH}, trained language": 1,
    f"{harmless.HAPPY_SPEECH}, trained language": 1,
    f"a minute of {harmless.NEUTRAL_SPEECH}, unseen language": 0.3,
    f"a minute of {harmless.HAPPY_SPEECH}, unseen language": 0.1,
}
_RECALL_WEIGHTS = {"scream": 2, "speech": 6, "crying": 1, "calling": 1.5, "lone_call": 0.2}
_BASELINES = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7)
# At no sensitivity do two words, even in pieces, or one groan alert.
_MIN_THRESHOLDS, _MAX_THRESHOLD = {"speech": 0.5, "crying": 1.05, "calling": 2.7}, 8
_PROBABILITY_THRESHOLDS = expit(np.linspace(-1, 5, 60)).round(3)
_EPISODE_SECONDS = 120  # Evidence that stays above a threshold for so long is one false alert.
_DEADLINE_SHARES = (0.2, 0.4, 0.6, 1, 1)  # Of a scene. An early alert meets more of these.
_SOFTNESS = 0.06  # A peak this near a threshold, in log units, counts in part on either side.
_PRICES = np.geomspace(0.005, 200, 300)  # Of a false alert a night, in recall.


@dataclass(frozen=True)
class Curve:
    """One rule's results at each of its thresholds."""

    baseline: float
    thresholds: FloatArray
    recall: FloatArray
    false_alerts: FloatArray  # In a night.


def choose_thresholds(
    parameters: Mapping[str, RuleParameters],
    scenes: Sequence[ObservedTrial],
    day: Sequence[ObservedTrial],
    day_seconds: float,
) -> dict[str, RuleParameters]:
    """Choose each rule's baseline at the normal sensitivity, then its three thresholds."""
    row_sizes = Counter(trial.label.rows[0] for trial in scenes)
    negatives = [(trial, _NIGHT_SECONDS / day_seconds) for trial in day] + [
        (trial, _SCENES_PER_NIGHT[row] / row_sizes[row])
        for trial in scenes
        if (row := trial.label.rows[0]) in _SCENES_PER_NIGHT
    ]
    candidates = {
        name: [
            _measure_curve(name, replace(parameters[name], baseline=baseline), scenes, negatives)
            for baseline in (_BASELINES if spec.half_life_seconds else [0.0])
        ]
        for name, spec in RULES.items()
    }
    normal = _allocate_budget(candidates, FALSE_ALERTS_PER_NIGHT["normal"])
    curves = {name: [curve] for name, (curve, _) in normal.items()}
    choices = {
        level: _allocate_budget(curves, budget) for level, budget in FALSE_ALERTS_PER_NIGHT.items()
    }
    return {
        name: replace(
            parameters[name],
            baseline=curve.baseline,
            thresholds={
                level: float(curve.thresholds[choice[name][1]]) for level, choice in choices.items()
            },
        )
        for name, (curve, _) in normal.items()
    }


def _allocate_budget(
    candidates: Mapping[str, Sequence[Curve]], budget: float
) -> dict[str, tuple[Curve, int]]:
    """Raise the price of a false alert until the rules' best choices fit `budget` together."""
    for price in _PRICES:
        choices = {}
        for name, curves in candidates.items():
            values = np.stack(
                [_RECALL_WEIGHTS[name] * c.recall - price * c.false_alerts for c in curves]
            )
            curve_index, threshold_index = divmod(int(values.argmax()), values.shape[1])
            choices[name] = curves[curve_index], threshold_index
        if sum(curve.false_alerts[index] for curve, index in choices.values()) <= budget:
            break
    return choices


def _measure_curve(
    name: str,
    parameters: RuleParameters,
    scenes: Sequence[ObservedTrial],
    negatives: Sequence[tuple[ObservedTrial, float]],
) -> Curve:
    is_sum = bool(RULES[name].half_life_seconds)
    thresholds = _PROBABILITY_THRESHOLDS
    if is_sum:
        thresholds = np.geomspace(_MIN_THRESHOLDS[name], _MAX_THRESHOLD, len(thresholds)).round(2)

    def count_crossings(peaks: Sequence[float]) -> FloatArray:
        """Return (peaks, thresholds), from 0 to 1."""
        values = np.maximum([*peaks, *thresholds], 1e-6)
        scaled = np.log(values if is_sum else (values / (1.000001 - values)) ** 0.25)
        crossings: FloatArray = expit(
            (scaled[: len(peaks), None] - scaled[len(peaks) :]) / _SOFTNESS
        )
        return crossings

    hits = []
    for trial in scenes:
        if trial.label.rule == name:
            offsets, evidence = _trace_evidence(name, parameters, trial)
            onset = trial.spans[0][0]
            for share in _DEADLINE_SHARES:
                is_in_time = (offsets >= onset) & (
                    offsets <= onset + share * (trial.seconds - onset)
                )
                hits.append(evidence.max(initial=0, where=is_in_time))
    peaks, frequencies = [], []
    for trial, frequency in negatives:
        offsets, evidence = _trace_evidence(name, parameters, trial)
        episodes = offsets // _EPISODE_SECONDS
        for episode in np.unique(episodes):
            peaks.append(evidence[episodes == episode].max())
            frequencies.append(frequency)
    false_alerts = np.array(frequencies) @ count_crossings(peaks)
    return Curve(parameters.baseline, thresholds, count_crossings(hits).mean(axis=0), false_alerts)


def _trace_evidence(
    name: str, parameters: RuleParameters, trial: ObservedTrial
) -> tuple[FloatArray, FloatArray]:
    """Return the offset and the evidence of each observation that could raise an alert."""
    rule, points = Rule(RULES[name], parameters), []
    for observation in trial.observations.get(name, ()):
        weight = rule.compute_weight(observation)
        evidence = rule.add_evidence(observation.span.end, weight)
        if weight > 0:
            points.append((observation.span.end, evidence))
    offsets, values = np.reshape(points, (-1, 2)).T
    return offsets, values
