"""A bounded sum that decays exponentially."""

from math import inf


class DecayingSum:
    def __init__(
        self, half_life_seconds: float, minimum: float = 0.0, maximum: float = inf
    ) -> None:
        self._half_life_seconds, self._minimum, self._maximum = half_life_seconds, minimum, maximum
        self._value = self._offset = 0.0

    def get_value(self, offset: float) -> float:
        return float(self._value * 0.5 ** (max(offset - self._offset, 0) / self._half_life_seconds))

    def add(self, offset: float, weight: float) -> float:
        """Return the new sum."""
        self._value = min(max(self.get_value(offset) + weight, self._minimum), self._maximum)
        self._offset = max(offset, self._offset)
        return self._value
