"""Conversions between logits and probabilities. For so few values, Python is quicker than numpy."""

import math
from collections.abc import Sequence


def softmax(logits: Sequence[float], temperature: float = 1.0) -> list[float]:
    largest = max(logits)
    values = [math.exp((logit - largest) / temperature) for logit in logits]
    total = sum(values)
    return [value / total for value in values]


def sigmoid(value: float) -> float:
    return 0.5 + 0.5 * math.tanh(value / 2)


def logit(probability: float, margin: float = 0.01) -> float:
    """`margin` keeps the result finite at 0 and 1."""
    return math.log((probability + margin) / (1 - probability + margin))
