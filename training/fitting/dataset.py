"""From decoded training clips to the sources that windows are mixed from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from streamer.analysis.labels import ACTIVITIES
from streamer.analysis.mfcc import Mfcc
from streamer.arrays import FloatArray
from training.augment.music import render_tunes
from training.augment.recorded_sources import compile_pitch_estimator, make_recorded_source
from training.augment.rendering import Renderer
from training.augment.rooms import simulate_rooms
from training.augment.sampling import draw_item
from training.augment.signals import change_speed
from training.augment.sources import Source
from training.augment.synthetic_sources import draw_pools, make_source, make_synthetic_sources
from training.cache import (
    compute_by_clip,
    compute_digest,
    compute_fingerprint,
    compute_shards,
    load_or_compute,
)
from training.data.clips import VOICE_KINDS, Clip
from training.fitting.recipe import Recipe
from training.fitting.tagger import compute_tag_scores, contains_speech, select_tags
from training.fitting.teacher import compute_teacher_targets, make_label_targets

_CACHE_VERSION = 4  # Raise it when the content of a cached source changes.
_SYNTHETIC_SHARD_SIZE, _MAX_ROOM_COUNT = 50, 200
_HARD_NEGATIVE_WEIGHT = 5.0
_AMBIENT_GROUPS = ("steady", "household", "tonal", "music")


def prepare_sources(
    audio: Mapping[Clip, FloatArray],
    mfcc: Mfcc,
    recipe: Recipe,
    cache_directory: Path,
) -> list[Source]:
    """Use the train split alone, for noise and rooms as well as for voices."""
    audio = {clip: samples for clip, samples in audio.items() if clip.split == "train"}
    responses = [samples for clip, samples in audio.items() if clip.kind == "response"]
    clips = [clip for clip in audio if clip.kind not in ("response", "broadcast")]
    audio = {clip: audio[clip] for clip in clips}
    count = 10 + min(len(clips) // 16, 130) * recipe.takes  # Of each synthetic group.
    room_settings = min(_MAX_ROOM_COUNT, count // 2), recipe.seed
    rooms = load_or_compute(
        cache_directory / f"rooms-{compute_digest(*room_settings)}.joblib",
        partial(simulate_rooms, *room_settings),
    )
    renderer = Renderer(mfcc, rooms + responses * 6)
    settings = _CACHE_VERSION, recipe.seed, recipe.takes, len(renderer.rooms)
    compile_pitch_estimator()
    recorded = compute_by_clip(
        cache_directory,
        "renderings",
        clips,
        lambda shard: partial(_render_clips, [(c, audio[c]) for c in shard], renderer, recipe),
        *settings,
    )
    sources = _add_targets(dict(zip(clips, recorded, strict=True)), audio, recipe, cache_directory)
    name, hard_negatives = compute_fingerprint(clips, *settings), recipe.read_hard_negatives()
    return [
        *(
            replace(source, weight=_HARD_NEGATIVE_WEIGHT) if clip.name in hard_negatives else source
            for clip, source in sources.items()
        ),
        *_synthesize(audio, count, renderer, recipe, cache_directory / f"synthetic-{name}"),
    ]


def _render_clips(
    recordings: Sequence[tuple[Clip, FloatArray]], renderer: Renderer, recipe: Recipe
) -> list[Source]:
    return [make_recorded_source(*item, renderer, recipe.takes, recipe.seed) for item in recordings]


def _add_targets(
    sources: dict[Clip, Source],
    audio: Mapping[Clip, FloatArray],
    recipe: Recipe,
    cache_directory: Path,
) -> dict[Clip, Source]:
    targets = {clip: make_label_targets(clip) for clip in sources}
    if recipe.teacher:
        voices = [clip for clip in sources if clip.kind in VOICE_KINDS]
        targets |= compute_teacher_targets(recipe.teacher, voices, audio, cache_directory)
    clips = [clip for clip in sources if clip.kind not in ("speech", "talk")]
    if recipe.tagger and clips:
        scores = compute_tag_scores(recipe.tagger, clips, audio, cache_directory)
        for clip, all_scores, tags in zip(clips, scores, select_tags(scores), strict=True):
            targets[clip] = replace(targets[clip], tags=tags)
            source = sources[clip]
            if source.group in _AMBIENT_GROUPS and contains_speech(all_scores):  # A bystander.
                classes = (*source.classes, "speech")
                sources[clip] = replace(source, classes=classes, activities=ACTIVITIES)
    return {clip: replace(source, targets=targets[clip]) for clip, source in sources.items()}


def _synthesize(
    audio: Mapping[Clip, FloatArray],
    count: int,
    renderer: Renderer,
    recipe: Recipe,
    directory: Path,
) -> list[Source]:
    tasks = {}
    for index, start in enumerate(range(0, count, _SYNTHETIC_SHARD_SIZE)):
        rng = np.random.default_rng([recipe.seed, 2, index])
        shard_size = min(_SYNTHETIC_SHARD_SIZE, count - start)
        tasks[directory / f"{index}.joblib"] = partial(
            make_synthetic_sources, rng, shard_size, draw_pools(rng, audio), renderer
        )
    if recipe.soundfont:
        tasks[directory / f"tunes-{compute_digest(recipe.soundfont)}.joblib"] = partial(
            _render_tunes, recipe.soundfont, count, renderer, recipe.seed
        )
    return compute_shards("synthetic", {**tasks})


def _render_tunes(soundfont: Path, count: int, renderer: Renderer, seed: int) -> list[Source]:
    rng = np.random.default_rng([seed, 3])
    tunes = render_tunes(soundfont, count // 4 + 1, rng)
    variants = (change_speed(draw_item(rng, tunes), rng.uniform(0.7, 1.4)) for _ in range(count))
    return [make_source("tune", renderer.render_synthetic(rng, tune)) for tune in variants]
