"""Statistics with 95% confidence intervals. They treat events as independent."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

_TAIL = 0.025
_Z = statistics.NormalDist().inv_cdf(1 - _TAIL)


class Statistic(NamedTuple):
    value: float
    interval: tuple[float, float] | None


def compute_proportion(count: int, total: int) -> Statistic:
    """The interval is Wilson's."""
    center = count + _Z**2 / 2
    margin = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4)
    low, high = ((center + sign * margin) / (total + _Z**2) for sign in (-1, 1))
    return Statistic(count / total, (max(low, 0), min(high, 1)))


def compute_rate(count: int, hours: float) -> Statistic:
    """The interval is Byar's approximation of the exact one for a Poisson count."""

    def compute_bound(mean: int, z: float) -> float:
        return mean * (1 - 1 / (9 * mean) + z / (3 * math.sqrt(mean))) ** 3 / hours if mean else 0

    return Statistic(count / hours, (compute_bound(count, -_Z), compute_bound(count + 1, _Z)))


def compute_median(values: Sequence[float]) -> Statistic:
    """The interval lies between two order statistics. Fewer than six values have none."""
    ordered, count = sorted(values), len(values)
    rank, tail = 0, 0.0
    while (tail := tail + math.comb(count, rank) / 2**count) <= _TAIL:
        rank += 1
    interval = (ordered[rank - 1], ordered[-rank]) if rank else None
    return Statistic(statistics.median(ordered), interval)
