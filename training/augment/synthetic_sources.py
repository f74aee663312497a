"""Sources of training windows that are generated, in part from real recordings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from training.augment import synthetic_noises as noises
from training.augment.groups import GROUPS, SPOKEN_GROUPS, get_group_name
from training.augment.rendering import Renderer, Rendering
from training.augment.sampling import draw_item, draw_log_uniform
from training.augment.signals import change_speed, normalize_rms
from training.augment.sources import Source
from training.augment.synthetic_snores import make_snore
from training.augment.synthetic_voices import make_scream, make_singing
from training.data.activity import trim_silence
from training.data.clips import Clip

_POOL_SIZE = 80


@dataclass(frozen=True)
class AudioPools:
    """The recordings that the generators take vowels, bursts and breaths from."""

    voices: Sequence[FloatArray]
    talk: Sequence[FloatArray]
    screams: Sequence[FloatArray]
    coughs: Sequence[FloatArray]
    snores: Sequence[FloatArray]


def draw_pools(rng: Generator, audio: Mapping[Clip, FloatArray]) -> AudioPools:
    recordings = [(get_group_name(clip), samples) for clip, samples in audio.items()]

    def draw_pool(*groups: str, max_seconds: float = 15) -> list[FloatArray]:
        pool = [s for g, s in recordings if g in groups and len(s) < max_seconds * SAMPLE_RATE]
        return [pool[index] for index in rng.permutation(len(pool))[:_POOL_SIZE]]

    return AudioPools(
        draw_pool(*SPOKEN_GROUPS, "cry", "sigh") or [samples for _, samples in recordings],
        draw_pool("talk"),
        draw_pool("scream"),
        draw_pool("cough", max_seconds=1),
        draw_pool("snore", "breath"),
    )


def make_synthetic_sources(
    rng: Generator, count: int, pools: AudioPools, renderer: Renderer
) -> list[Source]:
    """Return `count` sources in each synthetic group, or a multiple in the most varied ones."""

    def render(samples: FloatArray) -> Rendering:
        return renderer.render_synthetic(rng, samples)

    def render_fan() -> Rendering:
        samples = noises.make_colored_noise(rng, 5 * SAMPLE_RATE, rng.uniform(0.3, 1.7))
        return renderer.render_stationary(samples)

    generators: dict[str, tuple[int, Callable[[], Rendering]]] = {
        "room tone": (1, lambda: renderer.render_stationary(noises.make_room_tone(rng))),
        "rumble": (1, lambda: renderer.render_stationary(noises.make_rumble(rng))),
        "fan": (1, render_fan),
        "synthetic snore": (8, lambda: render(make_snore(rng, pools.snores, pools.voices))),
        "throat clearing": (
            2,
            lambda: render(noises.make_throat_clearing(rng, pools.coughs, pools.voices)),
        ),
        "synthetic sneeze": (4, lambda: render(noises.make_sneeze(rng, pools.voices))),
        "creak": (2, lambda: render(noises.make_creak(rng))),
        "beeps": (1, lambda: render(noises.make_beeps(rng))),
        "siren": (1, lambda: render(noises.make_siren(rng))),
        "ringing": (2, lambda: render(noises.make_ringing(rng))),
        "knocks": (1, lambda: render(noises.make_knocks(rng))),
        "synthetic scream": (3, lambda: _render_scream(rng, pools.screams, renderer)),
        "singing": (2, lambda: _render_singing(rng, pools.talk, renderer)),
    }
    return [
        make_source(group_name, generate())
        for group_name, (factor, generate) in generators.items()
        for _ in range(factor * count)
    ]


def make_source(group_name: str, rendering: Rendering) -> Source:
    group = GROUPS[group_name]
    return Source(group_name, [rendering], group.classes, group.activities)


def _render_scream(rng: Generator, screams: Sequence[FloatArray], renderer: Renderer) -> Rendering:
    """Return a synthetic scream, or a real one that is raised in pitch and lengthened."""
    if screams and rng.random() < 0.4:
        samples = change_speed(trim_silence(draw_item(rng, screams)), rng.uniform(0.9, 1.5))
        stretch = rng.uniform(1, 2)
    else:
        samples, stretch = make_scream(rng), 1.0
    if rng.random() < 0.35:  # Screams overload microphones.
        samples = np.tanh(normalize_rms(samples) * draw_log_uniform(rng, 0.5, 4))
    return renderer.render_synthetic(rng, samples, stretch)


def _render_singing(rng: Generator, talk: Sequence[FloatArray], renderer: Renderer) -> Rendering:
    """Singing is made in the same two ways, so that the method does not identify a scream."""
    if not talk or rng.random() < 0.5:
        return renderer.render_synthetic(rng, make_singing(rng))
    words = trim_silence(draw_item(rng, talk))
    words = words[rng.integers(max(len(words) - 2 * SAMPLE_RATE, 1)) :][: 2 * SAMPLE_RATE]
    raised = change_speed(words, rng.uniform(1, 1.5))
    return renderer.render_synthetic(rng, raised, rng.uniform(1.8, 4))
