"""The slow half of augmentation, which is cached: speed, rooms, clipping and whispering."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from streamer import SAMPLE_RATE
from streamer.analysis.mfcc import STRIDE_SAMPLES, Mfcc, to_decibels
from streamer.arrays import FloatArray
from training.augment.groups import GROUPS, SPOKEN_GROUPS
from training.augment.rooms import apply_reverberation, make_diffuse_response
from training.augment.sampling import draw_item, draw_log_uniform
from training.augment.signals import change_speed
from training.augment.spectral_envelopes import make_whisper
from training.data.activity import find_active_frames
from training.data.features import compute_clip_power

# Mel power is stored in one byte, relative to the mean power of the active frames.
LEVEL_STEP_DB, LEVEL_FLOOR_DB = 0.5, -100.0
_MAX_FRAMES = 320  # A longer recording gives a random excerpt to each rendering.
_SECONDS_PER_SET = 12  # It gets one set of renderings for each such span.


@dataclass(frozen=True)
class Rendering:
    levels: FloatArray  # (frames, bands) of uint8.
    active: FloatArray  # Whether each frame holds the sound, and not its echo or a pause.
    speed: float = 1.0
    first_frame: int = 0  # In the recording.
    is_whispered: bool = False


@dataclass(frozen=True)
class Renderer:
    mfcc: Mfcc
    rooms: Sequence[FloatArray]

    def render_recording(
        self, rng: Generator, samples: FloatArray, group_name: str, count: int
    ) -> list[Rendering]:
        """Return the recording as it is, then with random changes."""
        group, active = GROUPS[group_name], find_active_frames(samples)
        set_count = -(-len(samples) // (_SECONDS_PER_SET * SAMPLE_RATE))
        renderings = []
        for index in range(count * group.rendering_factor * set_count):
            first = int(rng.integers(max(len(active) - _MAX_FRAMES, 0) + 1))
            excerpt = samples[first * STRIDE_SAMPLES :][: _MAX_FRAMES * STRIDE_SAMPLES]
            speed, is_whispered = 1.0, False
            if index:
                speed = draw_log_uniform(rng, *group.speeds)
                excerpt = change_speed(excerpt, speed)
                if is_whispered := group_name in SPOKEN_GROUPS and rng.random() < 0.03:
                    excerpt = make_whisper(rng, excerpt)
                excerpt = self.apply_acoustics(rng, excerpt)
            power = compute_clip_power(self.mfcc, excerpt)
            flags = np.append(active[first : first + _MAX_FRAMES], False)
            flags = flags[np.minimum((np.arange(len(power)) * speed).astype(int), len(flags) - 1)]
            renderings.append(Rendering(_encode(power, flags), flags, speed, first, is_whispered))
        return renderings

    def render_synthetic(
        self, rng: Generator, samples: FloatArray, stretch: float = 1
    ) -> Rendering:
        """`stretch` repeats frames, a little out of order, so that they keep their variance."""
        power = compute_clip_power(self.mfcc, self.apply_acoustics(rng, samples))
        active = find_active_frames(samples)
        active = np.pad(active, (0, len(power) - len(active)))
        positions = np.arange(0, len(power), 1 / stretch)
        positions += rng.uniform(-1, 1, len(positions)) * (1 - 1 / stretch)
        order = np.clip(np.rint(positions).astype(int), 0, len(power) - 1)
        return Rendering(_encode(power[order], active[order]), active[order])

    def render_stationary(self, samples: FloatArray) -> Rendering:
        """Return a sound without an onset or a tail, so that it can be looped."""
        power = self.mfcc.compute_mel_power(samples)
        active = np.ones(len(power), bool)
        return Rendering(_encode(power, active), active)

    def apply_acoustics(self, rng: Generator, samples: FloatArray) -> FloatArray:
        choice = rng.random()
        if choice < 0.45:
            samples = apply_reverberation(samples, draw_item(rng, self.rooms))
        elif choice < 0.7:
            response = make_diffuse_response(rng, rng.uniform(0.25, 1), rng.uniform(-4, 10))
            samples = apply_reverberation(samples, response)
        if rng.random() < 0.1:
            limit = np.abs(samples).max() * rng.uniform(0.15, 0.7)
            samples = np.clip(samples, -limit, limit)
        return samples


def _encode(power: FloatArray, active: FloatArray) -> FloatArray:
    reference = (power[active] if active.any() else power).sum(axis=1).mean() + 1e-20
    steps = (to_decibels(power / np.float32(reference)) - LEVEL_FLOOR_DB) / LEVEL_STEP_DB
    levels: FloatArray = np.clip(np.rint(steps), 0, 255).astype(np.uint8)
    return levels
