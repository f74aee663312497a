"""The one form of the distress rules: weighted observations add up until a threshold."""

from dataclasses import dataclass
from math import inf

from streamer.analysis.decision import RuleParameters
from streamer.rules.evidence import DecayingSum
from streamer.rules.findings import Finding, Tally
from streamer.rules.observations import Observation


@dataclass(frozen=True)
class RuleSpec:
    cause: str
    half_life_seconds: float | None  # Of the evidence. None judges each observation alone.
    tally_gap_seconds: float
    # Evidence can fall this far below zero, so one harsh sentence in calm talk is no alert.
    credit: float = 0.0


RULES = {
    "scream": RuleSpec("scream", None, 30),
    "speech": RuleSpec("speech", 24, 10, credit=3.0),
    "crying": RuleSpec("crying", 60, 30),
    "calling": RuleSpec("calling", 90, 40),
    "lone_call": RuleSpec("calling", None, 40),
}
FITTED_CAUSES = frozenset(spec.cause for spec in RULES.values())
_ONGOING_SHARE = 0.5  # Of the threshold, which keeps an open episode going.
_MAX_SHARE = 1.5  # Of the threshold. The cap lets the evidence fall soon after distress ends.


class Rule:
    def __init__(self, spec: RuleSpec, parameters: RuleParameters, threshold: float = inf) -> None:
        self.cause, self.threshold, self._parameters = spec.cause, threshold, parameters
        self._evidence = None
        if spec.half_life_seconds:
            self._evidence = DecayingSum(
                spec.half_life_seconds, -spec.credit, _MAX_SHARE * threshold
            )
        self._tally = Tally(spec.tally_gap_seconds)

    def compute_weight(self, observation: Observation) -> float:
        weight = self._parameters.compute_weight(observation.features)
        return weight * (observation.positive_scale if weight > 0 else observation.negative_scale)

    def add_evidence(self, offset: float, weight: float) -> float:
        """Return the evidence with `weight` added."""
        return self._evidence.add(offset, weight) if self._evidence else weight

    def process_observation(
        self, observation: Observation, weight: float, is_ongoing: bool
    ) -> Finding | None:
        evidence = self.add_evidence(observation.span.end, weight)
        threshold = self.threshold * (_ONGOING_SHARE if is_ongoing and self._evidence else 1)
        if weight <= 0 or (evidence < threshold and not self._evidence):
            return None
        self._tally.add(observation.span)
        return self._tally.make_finding(self.cause) if evidence >= threshold else None

    def is_sustained(self, offset: float) -> bool:
        """Whether the evidence at `offset` would keep an open episode going."""
        evidence = self._evidence.get_value(offset) if self._evidence else 0
        return evidence >= _ONGOING_SHARE * self.threshold
