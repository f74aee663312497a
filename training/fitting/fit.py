"""Trains the float model, from random weights or from an earlier run."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops
from scipy.special import softmax

from streamer.analysis.labels import EMOTIONS
from streamer.analysis.mfcc import Mfcc
from streamer.arrays import FloatArray
from training.augment.groups import GROUPS
from training.augment.sources import Source
from training.augment.windows import WindowMixer
from training.data.clips import Clip
from training.data.features import compute_last_window, make_mfcc
from training.fitting.dataset import prepare_sources
from training.fitting.loop import Batch, Curves, make_cosine_schedule, train
from training.fitting.losses import LOSS_WEIGHTS, Tensor, compute_losses
from training.fitting.network import (
    SOUND_LAYERS,
    SPEECH_LAYERS,
    build_network,
    freeze_other_layers,
    load_network,
)
from training.fitting.optimizer import MuonAdam
from training.fitting.plan import Plan, load_checked_audio
from training.fitting.recipe import Recipe
from training.fitting.scope import Scope
from training.run import read_json, write_json
from training.scoring.metrics import choose_class, compute_uar

_PEAK_RATE, _RETRAINING_RATE, _WEIGHT_DECAY = 4e-3, 1.5e-3, 0.08
_MIN_STEPS = 10
_CHUNK_SIZE = 64  # Windows that one thread mixes at a time; more do not fit the CPU's cache.
_DRIFT_WEIGHT = 0.1  # Holds a site's model near what it knew of all that the site lacks.
_WORDLESS_CLASSES = ("scream", "cry", "laugh", "sigh")
_ALL_LAYERS = Scope()


def fit(plan: Plan) -> None:
    recipe, mfcc = plan.recipe, make_mfcc()
    audio = load_checked_audio(plan.clips, plan.cache_directory)
    keras.utils.set_random_seed(recipe.seed)
    sources = prepare_sources(audio, mfcc, recipe, plan.cache_directory)
    if not plan.scope.trains_wordless_classes:
        sources = [*map(_merge_wordless_classes, sources)]
    network = load_network(plan.start.float_model) if plan.start else build_network(mfcc)
    clip_count = sum(clip.split == "train" for clip in audio)
    curves = train_on_windows(
        network,
        WindowMixer(sources, mfcc),
        _make_dev_scorer(network, audio, mfcc),
        recipe,
        step_count=count_epoch_steps(clip_count, recipe.batch_size),
        checkpoint=plan.run.checkpoint,
        scope=plan.scope,
        peak_rate=_RETRAINING_RATE if plan.start and plan.scope.trains_all_layers else _PEAK_RATE,
    )
    network.save(plan.run.float_model)
    write_json(
        plan.run.record,
        {
            "stages": [*plan.earlier_stages, recipe.to_record()],
            "corpora": plan.corpora,
            "kept_calibration": _get_kept_calibration(plan),
            "speakers": plan.speakers,
            "curves": [*plan.earlier_curves, *_number_epochs(curves, plan)],
        },
    )


def _number_epochs(curves: Curves, plan: Plan) -> Curves:
    first = sum(stage["epochs"] for stage in plan.earlier_stages) + 1
    return [{"epoch": number, **epoch} for number, epoch in enumerate(curves, first)]


def count_epoch_steps(clip_count: int, batch_size: int) -> int:
    return max(clip_count * 5 // 4 // batch_size, _MIN_STEPS)


def train_on_windows(
    network: keras.Model,
    mixer: WindowMixer,
    compute_scores: Callable[[], dict[str, float]],
    recipe: Recipe,
    *,
    step_count: int,
    checkpoint: Path,
    scope: Scope = _ALL_LAYERS,
    peak_rate: float = _PEAK_RATE,
    quiet: bool = False,
) -> Curves:
    anchors = []
    if not scope.trains_all_layers:
        layers = SPEECH_LAYERS if scope.emotions else ()
        freeze_other_layers(network, layers + SOUND_LAYERS if scope.trains_sounds else layers)
        anchors = [(weight, weight.numpy()) for weight in network.trainable_weights]
    # Emotions that are not trained are left out of the softmax, and so are not trained against.
    offsets = np.where(np.isin(EMOTIONS, scope.emotions), 0, -1e4).astype(np.float32)

    def compute_loss(batch: dict[str, Tensor]) -> Tensor:
        emotion, *others = network(
            [batch["mfcc"], batch["energy"]], training=scope.trains_all_layers
        )
        losses = compute_losses([emotion + offsets, *others], batch)
        drift = sum(ops.sum(ops.square(weight - initial)) for weight, initial in anchors)
        return (
            sum(LOSS_WEIGHTS[name] * loss for name, loss in losses.items()) + _DRIFT_WEIGHT * drift
        )

    optimizer = MuonAdam(
        make_cosine_schedule(peak_rate, step_count * recipe.epochs),
        weight_decay=_WEIGHT_DECAY if scope.trains_all_layers else 0.0,
    )
    optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
    return train(
        network,
        optimizer,
        lambda rng: _generate_batches(mixer, rng, recipe.batch_size),
        compute_loss,
        compute_scores,
        epochs=recipe.epochs,
        steps=step_count,
        seed=recipe.seed,
        checkpoint=checkpoint,
        quiet=quiet,
    )


def _generate_batches(mixer: WindowMixer, rng: np.random.Generator, size: int) -> Iterator[Batch]:
    """Mix on all cores. Each chunk has its own generator, so the core count changes nothing."""
    chunk_sizes = [min(_CHUNK_SIZE, size - start) for start in range(0, size, _CHUNK_SIZE)]
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:

        def submit_batch() -> Iterator[Batch]:
            return pool.map(mixer.mix_batch, rng.spawn(len(chunk_sizes)), chunk_sizes)

        pending = deque([submit_batch()])
        while True:
            pending.append(submit_batch())
            chunks = list(pending.popleft())
            yield {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def _merge_wordless_classes(source: Source) -> Source:
    """Moans without laughs beside them must not teach that every wordless voice is distress."""
    is_wordless = GROUPS[source.group].is_voice and "speech" not in source.classes
    return replace(source, classes=_WORDLESS_CLASSES) if is_wordless else source


def _get_kept_calibration(plan: Plan) -> dict[str, Any]:
    """A site's dev split has too few noises to set the gate by, and may have no speech."""
    if plan.start is None or plan.scope.trains_all_layers:
        return {}
    earlier: dict[str, Any] = read_json(plan.start.metadata)["calibration"]
    if plan.scope.emotions:
        return {name: earlier[name] for name in ("min_speech", "min_wordless")}
    return earlier


def _make_dev_scorer(
    network: keras.Model, audio: Mapping[Clip, FloatArray], mfcc: Mfcc
) -> Callable[[], dict[str, float]]:
    """Score one window of each dev clip, for the curves. `evaluate` is the real measure."""
    clips = [clip for clip in audio if (clip.split, clip.kind) == ("dev", "speech")]
    if not clips:
        return dict
    windows = (compute_last_window(mfcc, audio[clip]) for clip in clips)
    inputs = [np.stack(values) for values in zip(*windows, strict=True)]
    labels, corpora = np.array([(clip.label, clip.corpus) for clip in clips]).T

    def compute_scores() -> dict[str, float]:
        probabilities = softmax(network.predict(inputs, batch_size=256, verbose=0)[0], axis=1)
        scores = {}
        for corpus in np.unique(corpora):
            truth = labels[corpora == corpus]
            classes = sorted(set(truth))
            predictions = [choose_class(row, classes) for row in probabilities[corpora == corpus]]
            scores[f"{corpus} dev UAR"] = compute_uar(truth, predictions)
        likelihoods = probabilities[labels[:, None] == np.array(EMOTIONS)]
        return scores | {"dev emotion loss": float(-np.log(likelihoods + 1e-7).mean())}

    return compute_scores
