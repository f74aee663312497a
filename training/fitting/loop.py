"""A seeded training loop that resumes from its last checkpoint."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import joblib
import keras
import numpy as np
from tqdm import trange

from streamer.arrays import FloatArray
from training.cache import store

Batch = dict[str, FloatArray]
Curves = list[dict[str, float]]
Loss = Callable[[dict[str, Any]], Any]
CHECKPOINT_SHARE = 0.05  # Of the time; epochs that are quicker than this allows go unsaved.


class _Objective(keras.Model):  # type: ignore[misc]
    """A model whose output is its loss, so that Keras can take the step."""

    def __init__(self, network: keras.Model, loss: Loss) -> None:
        super().__init__(name="objective")
        self.network, self._loss_function, self.built = network, loss, True

    def call(self, batch: dict[str, Any]) -> Any:
        return self._loss_function(batch)

    def compute_loss(self, x: Any, y: Any, y_pred: Any, *_: Any, **__: Any) -> Any:
        return y_pred


def train(
    network: keras.Model,
    optimizer: keras.Optimizer,
    batches: Callable[[np.random.Generator], Iterator[Batch]],
    loss: Loss,
    score: Callable[[], dict[str, float]],
    *,
    epochs: int,
    steps: int,
    seed: int,
    checkpoint: Path,
    keep_best: str | None = None,
    quiet: bool = False,
) -> Curves:
    """Train in place. Return each epoch's loss and seconds, and whatever `score` measures after it.

    The network is left as the last epoch made it, or as the one with the highest `keep_best`.
    """
    optimizer.build(network.trainable_variables)
    state = [*network.variables, *optimizer.variables]  # With the dropout layers' seeds.
    curves: Curves = []
    best: list[FloatArray] = []
    objective = _Objective(network, loss)
    objective.compile(optimizer)
    if checkpoint.exists():
        # The first batch's shape gets a graph of its own, which rounds differently. So begin as
        # the run did; the checkpoint then undoes this step.
        objective.train_on_batch(next(batches(np.random.default_rng([seed, 0]))))
        curves, values = joblib.load(checkpoint)
        best = values[len(state) :]
        for variable, value in zip(state, values[: len(state)], strict=True):
            variable.assign(value)
    next_checkpoint = 0.0
    for epoch in range(len(curves), epochs):
        epoch_batches, start_time = batches(np.random.default_rng([seed, epoch])), time.monotonic()
        with (
            trange(steps, desc=f"epoch {epoch + 1}/{epochs}", mininterval=2, disable=quiet) as bar,
            ThreadPoolExecutor(1) as prefetcher,
        ):
            next_batch, total = prefetcher.submit(next, epoch_batches), 0.0
            for number in bar:
                batch, next_batch = next_batch.result(), prefetcher.submit(next, epoch_batches, {})
                total += float(objective.train_on_batch(batch))
                if number == steps - 1:
                    curves.append({"loss": total / steps, **score()})
                    bar.set_postfix(curves[-1])
        curves[-1]["seconds"] = round((now := time.monotonic()) - start_time, 3)
        if keep_best and curves[-1][keep_best] == max(earlier[keep_best] for earlier in curves):
            best = network.get_weights()
        if now >= next_checkpoint or epoch == epochs - 1:
            store(checkpoint, (curves, [variable.numpy() for variable in state] + best))
            next_checkpoint = now + (time.monotonic() - now) / CHECKPOINT_SHARE
    if best:
        network.set_weights(best)
    return curves


def make_cosine_schedule(
    peak: float, steps: int
) -> keras.optimizers.schedules.LearningRateSchedule:
    """Return a schedule with a short warm-up and a cosine decay to 1% of `peak`."""
    return keras.optimizers.schedules.CosineDecay(
        0.0, steps - steps // 30, alpha=0.01, warmup_target=peak, warmup_steps=steps // 30
    )
