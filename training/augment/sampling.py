"""Random draws that augmentation shares."""

import math
from collections.abc import Sequence

from numpy.random import Generator


def draw_item[T](rng: Generator, items: Sequence[T]) -> T:
    return items[int(rng.random() * len(items))]


def draw_log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))
