"""The fitted parameters of the alert rules. They belong to a network, and are stored with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from streamer.analysis.probability import sigmoid

SENSITIVITIES = ("low", "normal", "high")
_RIVALS = {"laugh", "sigh", "body", "animal"}
_CONTEXT = {"recent_animal", "recent_body", "recent_laugh_or_sigh", "recent_music"}
_SOUND = {"duration", "conversation", *_RIVALS, *_CONTEXT}
# The features that each rule may weigh. rules/observations.py computes them.
RULE_FEATURES = {
    "scream": {"scream", "speech", "recent_animal", *_RIVALS},
    "speech": {"distress", "neutral", "happy"},
    "crying": {"outcry", "speech", *_SOUND},
    "calling": {"word", "distress", *_SOUND},
    "lone_call": {"distress", "fear", "recent_music", *_RIVALS},
}


@dataclass(frozen=True)
class RuleParameters:
    """A logistic regression over an observation's features, and how its results add up."""

    weights: Mapping[str, float]
    bias: float
    baseline: float  # A probability above this counts for an alert, and one below it against.
    thresholds: Mapping[str, float]  # The evidence that alerts, by sensitivity.

    def compute_weight(self, features: Mapping[str, float]) -> float:
        """Return the evidence of one observation: 1 if it is certain, and 0 at the baseline."""
        total = sum([weight * features[name] for name, weight in self.weights.items()], self.bias)
        return (sigmoid(total) - self.baseline) / (1 - self.baseline)


type Decision = Mapping[str, RuleParameters]  # By the name of the rule.


def parse_decision(fields: Mapping[str, Any]) -> Decision:
    decision = {name: RuleParameters(**fields[name]) for name in RULE_FEATURES}
    for name, rule in decision.items():
        if unknown := rule.weights.keys() - RULE_FEATURES[name]:
            raise ValueError(f"the rule {name} has no features {sorted(unknown)}")
        if rule.thresholds.keys() != {*SENSITIVITIES} or not 0 <= rule.baseline < 1:
            raise ValueError(f"the rule {name} needs three thresholds, and a baseline below 1")
    return decision
