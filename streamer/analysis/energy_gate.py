"""Finds the hops that do not exceed the noise floor, for which inference can be skipped."""

from math import inf

from streamer.analysis.levels import Levels

_MARGIN_DB = 1.5
_SMOOTHING, _MAX_RISE_DB = 0.05, 0.1  # A fan that starts is the noise floor within about a minute.
_MIN_VOICE = 0.3
_HANGOVER_HOPS = 4  # The network classifies a sound up to a second after it.
_INITIAL_HOPS = 12  # A stream may begin with a voice, which the floor must not be taken from.


class EnergyGate:
    def __init__(self) -> None:
        self._low_floor, self._high_floor = _NoiseFloor(), _NoiseFloor()
        self._hangover_hops = _INITIAL_HOPS
        self._has_voice = False

    def is_open(self, levels: Levels) -> bool:
        """Whether the next hop, which has these `levels`, needs inference."""
        return bool(self._hangover_hops) or self._exceeds_noise_floor(levels)

    def update(self, levels: Levels, voice: float) -> None:
        """`voice` is the network's probability. A voice, however steady, never raises the floor."""
        if self._exceeds_noise_floor(levels):
            self._hangover_hops = max(self._hangover_hops, _HANGOVER_HOPS)
        if self._hangover_hops:
            self._hangover_hops -= 1
        max_rise_db = 0 if self._has_voice else _MAX_RISE_DB
        self._low_floor.update(levels.low_db, max_rise_db)
        self._high_floor.update(levels.high_db, max_rise_db)
        self._has_voice = voice >= _MIN_VOICE

    def _exceeds_noise_floor(self, levels: Levels) -> bool:
        return (
            self._has_voice
            or levels.low_db >= self._low_floor.db + _MARGIN_DB
            or levels.high_db >= self._high_floor.db + _MARGIN_DB
        )


class _NoiseFloor:
    """The background level in one band. It rises slowly, and falls at once."""

    def __init__(self) -> None:
        self.db = inf

    def update(self, level_db: float, max_rise_db: float) -> None:
        if self.db == inf:
            self.db = level_db
        step_db = min(_SMOOTHING * (level_db - self.db), max_rise_db)
        self.db = min(self.db + step_db, level_db + _MARGIN_DB)
