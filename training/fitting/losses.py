"""The loss of each output of the network."""

from typing import Any

import numpy as np
from keras import ops

from streamer.analysis.labels import EMOTIONS

type Tensor = Any
LOSS_WEIGHTS = {
    "emotion": 2.0,
    "distress": 1.5,
    "sound_class": 3.0,
    "activity": 2.0,
    "clip_vector": 2.0,
    "frame_vectors": 5.0,
    "tags": 0.5,
}
# An emotion that a corpus lacks is not absent from the world, so it is hardly trained against.
_ABSENT_EMOTION_LOGIT = -2.5
_IS_CALM = np.equal(EMOTIONS, "calm").astype(np.float32)
_MERGE_CALM = np.eye(len(EMOTIONS) - 1, dtype=np.float32)[[0, *range(len(EMOTIONS) - 1)]]
_SMOOTHING = 0.002  # Keeps the logits within a range that 8 bits can resolve.


def compute_losses(outputs: list[Tensor], batch: dict[str, Tensor]) -> dict[str, Tensor]:
    emotion, distress, sound_class, activity, clip_vector, frame_vectors, tags = outputs
    is_tagged = ops.sign(batch["tags"])
    return {
        "emotion": _compute_emotion_loss(batch["emotion"], batch["corpus_emotions"], emotion),
        "distress": _compute_cross_entropy(batch["distress"], ops.softmax(distress)),
        "sound_class": _compute_set_loss(batch["sound_class"], sound_class),
        "activity": _compute_set_loss(batch["activity"], activity),
        "clip_vector": _compute_cosine_loss(batch["clip_vector"], clip_vector),
        "frame_vectors": _compute_cosine_loss(batch["frame_vectors"], frame_vectors),
        "tags": ops.mean(ops.sum(is_tagged * (ops.softplus(tags) - batch["tags"] * tags), axis=-1)),
    }


def _compute_emotion_loss(target: Tensor, corpus_emotions: Tensor, logits: Tensor) -> Tensor:
    """A corpus without calm labels it neutral, so there the two count as one class."""
    has_calm = ops.sum(corpus_emotions * _IS_CALM, axis=-1, keepdims=True)
    is_absent = (1 - corpus_emotions) * (1 - _IS_CALM)
    probabilities = ops.softmax(logits + _ABSENT_EMOTION_LOGIT * is_absent)
    return _compute_cross_entropy(target * has_calm, probabilities) + _compute_cross_entropy(
        ops.matmul(target * (1 - has_calm), _MERGE_CALM), ops.matmul(probabilities, _MERGE_CALM)
    )


def _compute_set_loss(is_right: Tensor, logits: Tensor) -> Tensor:
    """The negative log-probability of any right answer. Early rows lack context and count less."""
    losses = -ops.log(ops.sum(is_right * ops.softmax(logits), axis=-1) + 1e-7)
    losses -= _SMOOTHING * ops.mean(ops.log_softmax(logits), axis=-1)
    position = ops.cumsum(ops.ones_like(losses), axis=1) / ops.sum(ops.ones_like(losses[0]))
    return ops.mean(losses * ops.minimum(3 * position, 1))


def _compute_cross_entropy(target: Tensor, probabilities: Tensor) -> Tensor:
    return -ops.mean(ops.sum(target * ops.log(probabilities + 1e-7), axis=-1))


def _compute_cosine_loss(target: Tensor, output: Tensor) -> Tensor:
    """Weighted by the target's norm, so that a target of zeros trains nothing."""
    similarity = ops.sum(target * ops.normalize(output), axis=-1)
    return ops.mean(ops.sqrt(ops.sum(target**2, axis=-1)) - similarity)
