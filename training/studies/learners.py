"""Fits a paper's classifier or network to a task."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import keras
import numpy as np
from keras import ops
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone

from streamer.arrays import FloatArray
from training.fitting.loop import Batch, Curves, make_cosine_schedule, train
from training.scoring.metrics import compute_uar, to_percent
from training.studies.design import FitTask, FittedModel

PREDICTION_BATCH_SIZE = 32
MIN_STEPS_PER_EPOCH = 4  # With fewer, batch normalization does not converge on a tiny corpus.


@dataclass(frozen=True)
class EstimatorLearner:
    """A scikit-learn estimator, on one vector per clip."""

    estimator: BaseEstimator
    vectorize: Callable[[Any], FloatArray] = field(repr=False)

    def fit(self, task: FitTask) -> FittedModel:
        def stack_vectors(features: Sequence[Any]) -> FloatArray:
            return np.stack([self.vectorize(values) for values in features])

        start_time = time.monotonic()
        estimator = clone(self.estimator).fit(stack_vectors(task.train.features), task.train.labels)
        return FittedModel(
            lambda items: estimator.predict(stack_vectors(items)), time.monotonic() - start_time
        )


@dataclass(frozen=True)
class StandardizedNetwork:
    """A network, with the mean and standard deviation of its training input. NaN is imputed."""

    network: keras.Model
    mean: FloatArray
    std: FloatArray

    def standardize(self, segments: FloatArray) -> FloatArray:
        scaled: FloatArray = (segments - self.mean) / self.std
        scaled[np.isnan(scaled)] = 0
        return scaled

    def predict_probabilities(self, clips: Sequence[FloatArray]) -> FloatArray:
        """Return each clip's class probabilities: the maximum over its segments, renormalized."""
        logits = predict_in_batches(self.network, self.standardize(np.concatenate(clips)))
        starts = np.cumsum([0, *map(len, clips[:-1])])
        maxima: FloatArray = np.maximum.reduceat(softmax(logits, axis=1), starts)
        return maxima / maxima.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class NetworkLearner:
    """A Keras network with logits for output."""

    build: Callable[[tuple[int, ...], int], keras.Model] = field(repr=False)
    segments: Callable[[Any], FloatArray] = field(repr=False)  # To (segment, time, ...).
    epochs: int
    batch_size: int = 32
    learning_rate: float = 1e-3
    optimizer: type[keras.Optimizer] = field(default=keras.optimizers.Adam, repr=False)
    anneal: bool = False
    balance_classes: bool = False
    keep_best: str | None = None  # A key of `validation_scores`. None keeps the last epoch.
    augment: Callable[[np.random.Generator, FloatArray], FloatArray] | None = field(
        default=None, repr=False
    )

    def fit(self, task: FitTask) -> FittedModel:
        model, curves = self.train(task)
        return FittedModel(
            lambda items: model.predict_probabilities([*map(self.segments, items)]).argmax(axis=1),
            sum(epoch["seconds"] for epoch in curves),
            curves,
            model.network.count_params(),
        )

    def train(self, task: FitTask) -> tuple[StandardizedNetwork, Curves]:
        keras.utils.set_random_seed(task.seed)
        clips = [*map(self.segments, task.train.features)]
        validation = [*map(self.segments, task.validation.features)]
        inputs = np.concatenate(clips)
        labels = np.repeat(task.train.labels, [*map(len, clips)])
        model = StandardizedNetwork(
            self.build(inputs.shape[1:], task.class_count), *_compute_moments(inputs)
        )
        inputs, targets = (
            model.standardize(inputs),
            np.eye(task.class_count, dtype=np.float32)[labels],
        )
        if self.balance_classes:
            targets *= len(labels) / task.class_count / np.maximum(targets.sum(axis=0), 1)
        epochs, steps = (
            task.epochs or self.epochs,
            max(-(-len(inputs) // self.batch_size), MIN_STEPS_PER_EPOCH),
        )

        def generate_batches(rng: np.random.Generator) -> Iterator[Batch]:
            for rows in np.resize(rng.permutation(len(inputs)), (steps, self.batch_size)):
                items = self.augment(rng, inputs[rows]) if self.augment else inputs[rows]
                yield {"inputs": items, "targets": targets[rows]}

        def compute_loss(batch: dict[str, Any]) -> Any:
            log_probabilities = ops.log_softmax(model.network(batch["inputs"], training=True))
            return -ops.mean(ops.sum(batch["targets"] * log_probabilities, axis=1))

        def validate() -> dict[str, float]:
            if not validation:
                return {}
            return compute_validation_scores(
                model.predict_probabilities(validation), task.validation.labels
            )

        learning_rate = (
            make_cosine_schedule(self.learning_rate, epochs * steps)
            if self.anneal
            else self.learning_rate
        )
        return model, train(
            model.network,
            self.optimizer(learning_rate),
            generate_batches,
            compute_loss,
            validate,
            epochs=epochs,
            steps=steps,
            seed=task.seed,
            checkpoint=task.checkpoint_path,
            keep_best=self.keep_best,
            quiet=True,
        )


def predict_in_batches(network: keras.Model, inputs: FloatArray | list[FloatArray]) -> FloatArray:
    """Return the network's first output. Every batch has one shape, so it is compiled once."""
    row_count, outputs = len(keras.tree.flatten(inputs)[0]), []
    for rows in np.resize(
        np.arange(row_count), (-(-row_count // PREDICTION_BATCH_SIZE), PREDICTION_BATCH_SIZE)
    ):
        batch = keras.tree.map_structure(itemgetter(rows), inputs)
        outputs.append(keras.tree.flatten(network.predict_on_batch(batch))[0])
    return np.concatenate(outputs)[:row_count]


def compute_validation_scores(probabilities: FloatArray, labels: FloatArray) -> dict[str, float]:
    predictions, true_class_probabilities = (
        probabilities.argmax(axis=1),
        probabilities[np.arange(len(labels)), labels],
    )
    return {
        "validation loss": float(-np.mean(np.log(true_class_probabilities + 1e-7))),
        "validation accuracy": to_percent(np.mean(predictions == labels)),
        "validation UAR": compute_uar(labels, predictions),
    }


def _compute_moments(inputs: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean and the standard deviation over segments and time, ignoring NaN."""
    valid = np.ma.masked_invalid(inputs.reshape(-1, *inputs.shape[2:]))
    mean, std = valid.mean(axis=0).filled(0), valid.std(axis=0).filled(1) + 1e-4
    return mean.astype(np.float32), std.astype(np.float32)
