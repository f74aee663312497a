"""Tonewatch's network and augmentation on a study's clips alone: no teacher, no other corpus."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from pathlib import Path

import keras
import numpy as np
from scipy.special import softmax

from streamer.analysis.labels import EMOTIONS
from streamer.arrays import FloatArray
from training.augment.recorded_sources import make_recorded_source
from training.augment.rendering import Renderer
from training.augment.rooms import simulate_rooms
from training.augment.sources import Source
from training.augment.synthetic_sources import draw_pools, make_synthetic_sources
from training.augment.windows import WindowMixer
from training.data.clips import Clip
from training.data.features import compute_last_window, make_mfcc
from training.fitting.fit import count_epoch_steps, train_on_windows
from training.fitting.network import build_network
from training.fitting.recipe import Recipe
from training.fitting.teacher import make_label_targets
from training.studies.audio import read_utterance
from training.studies.design import FitTask, FittedModel, Method
from training.studies.learners import compute_validation_scores, predict_in_batches

_ROOM_COUNT, _SYNTHETIC_COUNT = 40, 15
_MFCC = make_mfcc()


@dataclass(frozen=True)
class Rendered:
    samples: FloatArray
    source: Source
    window: tuple[FloatArray, FloatArray]


def render_clip(path: Path) -> Rendered:
    samples = read_utterance(path)
    source = make_recorded_source(_make_clip(0, 0, 0), samples, _make_renderer(), Recipe.takes, 0)
    return Rendered(samples, source, compute_last_window(_MFCC, samples))


@dataclass(frozen=True)
class OurNetwork:
    epochs: int = 25
    max_steps: int = 420  # A large corpus gets fewer epochs.

    def fit(self, task: FitTask) -> FittedModel:
        keras.utils.set_random_seed(task.seed)
        network, examples = build_network(_MFCC), task.train
        clips = [*map(_make_clip, examples.labels, examples.speakers, count(), strict=False)]
        pairs = list(zip(clips, examples.features, strict=True))
        rng = np.random.default_rng(task.seed)
        pools = draw_pools(rng, {clip: rendered.samples for clip, rendered in pairs})
        sources = make_synthetic_sources(rng, _SYNTHETIC_COUNT, pools, _make_renderer()) + [
            replace(r.source, speaker=c.speaker, label=c.label, targets=make_label_targets(c))
            for c, r in pairs
        ]

        def predict_probabilities(features: Sequence[Rendered]) -> FloatArray:
            inputs = [np.stack([rendered.window[part] for rendered in features]) for part in (0, 1)]
            result: FloatArray = softmax(
                predict_in_batches(network, inputs)[:, : task.class_count], axis=1
            )
            return result

        step_count = count_epoch_steps(len(clips), Recipe.batch_size)
        epochs = task.epochs or min(self.epochs, -(-self.max_steps // step_count))
        curves = train_on_windows(
            network,
            WindowMixer(sources, _MFCC),
            lambda: compute_validation_scores(
                predict_probabilities(task.validation.features), task.validation.labels
            ),
            Recipe(epochs, task.seed),
            step_count=step_count,
            checkpoint=task.checkpoint_path,
            quiet=True,
        )
        seconds = sum(epoch["seconds"] for epoch in curves)
        return FittedModel(
            lambda features: predict_probabilities(features).argmax(axis=1),
            seconds,
            curves,
            network.count_params(),
        )


def build_our_methods(clips: Sequence[Clip]) -> list[Method]:
    """Return our row for a table, unless it has more classes than the network has outputs."""
    has_room = len({clip.label for clip in clips}) <= len(EMOTIONS)
    return [Method("ours", render_clip, OurNetwork())] if has_room else []


def _make_clip(label: int, speaker: int, row: int) -> Clip:
    """The classes use the network's outputs in order, whatever those mean there."""
    return Clip(Path(str(row)), "study", str(speaker), EMOTIONS[label])


@cache
def _make_renderer() -> Renderer:
    return Renderer(_MFCC, simulate_rooms(_ROOM_COUNT, 0))
