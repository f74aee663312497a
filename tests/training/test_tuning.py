"""The fit of the alert rules, on observations whose right answer is known."""

import numpy as np
import pytest

from streamer.rules.findings import Span
from streamer.rules.observations import Observation
from streamer.rules.rule import RULES
from training.simulation.scene import Label
from training.tuning.regression import ObservedTrial
from training.tuning.tune import fit_decision


def create_trial(rng, rule, is_distress):
    """Six sounds whose `scream` tells distress from the rest, and whose `duration` does not."""
    observations = [
        Observation(
            rule,
            {"scream": rng.normal(3 * is_distress - 2), "duration": rng.normal()},
            Span(start, start + 1, -30, 20),
        )
        for start in range(2, 14, 2)
    ]
    return ObservedTrial(
        Label((rule,), rule if is_distress else None), [(2, 14)], 15, {rule: observations}
    )


@pytest.fixture(scope="module")
def decision():
    rng = np.random.default_rng(0)
    scenes, day = (
        [create_trial(rng, rule, flag) for rule in RULES for _ in range(150)]
        for flag in (True, False)
    )
    return fit_decision([], scenes, day)


@pytest.mark.parametrize("rule", RULES)
def test_the_informative_feature_gets_the_weight(decision, rule):
    assert decision[rule].weights["scream"] > 1.5
    assert abs(decision[rule].weights.get("duration", 0)) < 0.4


def test_a_larger_budget_of_false_alerts_lowers_the_thresholds(decision):
    low, normal, high = np.array([[*rule.thresholds.values()] for rule in decision.values()]).T
    assert (low >= normal).all()
    assert (normal >= high).all()
    assert (low > high).any()
