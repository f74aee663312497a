"""The quick half of augmentation: every training window is mixed anew.

Sounds are added as mel power, which is what adding uncorrelated waveforms gives on average, at a
small part of the cost.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from streamer.analysis.mfcc import CONTEXT_FRAMES, Mfcc, normalize_energy
from streamer.arrays import FloatArray
from training.augment.bank import SourceBank
from training.augment.microphone import apply_dynamics, draw_frequency_response
from training.augment.placement import FRAME_COUNT, Track, TrackPlacer
from training.augment.rendering import LEVEL_FLOOR_DB, LEVEL_STEP_DB
from training.augment.sources import Source
from training.augment.targets import compute_targets

_NOISE_FLOORS = {"room tone": 3.0, "fan": 2.0}
_BACKGROUNDS = {
    "steady": 4,
    "household": 3,
    "music": 1,
    "tune": 1.5,
    "tonal": 1,
    "talk": 1,
    "fan": 0.1,
}
_INTERRUPTIONS = {"knocks": 3.0, "beeps": 1.0, "cough": 1.0, "household": 1.0}
_NEPERS_PER_DB = np.float32(np.log(10) / 10)


class WindowMixer:
    def __init__(self, sources: Sequence[Source], mfcc: Mfcc) -> None:
        self._bank, self._mfcc = SourceBank(sources), mfcc
        self._placer = TrackPlacer(self._bank)
        self._noise_floors = self._bank.make_sampler(_NOISE_FLOORS)
        self._backgrounds = self._bank.make_sampler(_BACKGROUNDS)
        self._interruptions = self._bank.make_sampler(_INTERRUPTIONS)
        self._rumbles = self._bank.make_sampler({"rumble": 1})

    def mix_batch(self, rng: Generator, count: int) -> dict[str, FloatArray]:
        """Return the inputs and the targets of `count` windows."""

        def draw_layer(
            probability: float, low_db: float, high_db: float
        ) -> tuple[FloatArray, FloatArray]:
            return rng.random(count) < probability, rng.uniform(low_db, high_db, count)

        placer = self._placer
        sequence = placer.place_sequence(rng, count)
        interruption = placer.place_interruption(
            rng, self._interruptions, *draw_layer(0.15, -12, 14)
        )
        background = placer.place_background(rng, self._backgrounds, *draw_layer(0.35, -40, -9))
        # A third of the noise floors are as loud as a fan beside the microphone.
        is_present, gain_db = draw_layer(0.85, -50, -12)
        gain_db = np.where(rng.random(count) < 0.3, rng.uniform(-16, -1, count), gain_db)
        noise_floor = placer.place_background(rng, self._noise_floors, is_present, gain_db)
        rumble = placer.place_background(rng, self._rumbles, *draw_layer(0.12, -18, 8))

        power = self._gather_sequence(sequence)
        for track in interruption, background, noise_floor, rumble:
            selected = np.flatnonzero(track.rows.any(axis=1))
            power[selected] += self._gather_power(
                track.rows[selected], track.gain_db[selected, None]
            )
        power *= np.exp(draw_frequency_response(rng, count) * _NEPERS_PER_DB)[:, None]
        apply_dynamics(rng, power)
        _apply_file_edges(
            rng, power, np.any([track.rows for track in (*sequence, interruption)], axis=0)
        )

        rows, energy_db = self._mfcc.compute_rows(power, 0.0)
        rows[:, 0, -1] = 0
        energy = np.stack([normalize_energy(window[CONTEXT_FRAMES:]) for window in energy_db])
        targets = compute_targets(self._bank, [*sequence, interruption], background)
        batch = {"mfcc": rows, "energy": energy, **targets}
        return {name: values.astype(np.float32, copy=False) for name, values in batch.items()}

    def _gather_sequence(self, tracks: Sequence[Track]) -> FloatArray:
        """The tracks do not overlap, so one pass gathers them all."""
        rows = np.sum([track.rows for track in tracks], axis=0)
        gain_db = np.sum([(track.rows > 0) * track.gain_db[:, None] for track in tracks], axis=0)
        return self._gather_power(rows, gain_db)

    def _gather_power(self, rows: FloatArray, gain_db: FloatArray) -> FloatArray:
        """Return the mel power of the bank's `rows`, with exact zeros for row 0."""
        power: FloatArray = self._bank.levels.take(rows, axis=0) * np.float32(
            LEVEL_STEP_DB * _NEPERS_PER_DB
        )
        np.exp(power, out=power)
        power *= (10 ** ((gain_db + LEVEL_FLOOR_DB) / 10) * (rows > 0)).astype(np.float32)[
            ..., None
        ]
        return power


def _apply_file_edges(rng: Generator, power: FloatArray, has_sound: FloatArray) -> None:
    """A stream begins in digital silence, and its last hop is padded with it."""
    count, frames = len(power), np.arange(FRAME_COUNT)
    first = (has_sound.argmax(axis=1) - rng.integers(0, 30, count)) * (rng.random(count) < 0.25)
    end = FRAME_COUNT - rng.integers(1, 16, count) * (rng.random(count) < 0.05)
    power[(frames < first[:, None]) | (frames >= end[:, None])] = 0
