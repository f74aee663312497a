"""The CNN: a local trunk that sees each frame once, and a head that sees the window."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from streamer.analysis.labels import ACTIVITIES, EMOTIONS, SOUND_CLASSES
from streamer.analysis.mfcc import FRAMES_PER_STEP, STEPS_PER_HOP, Mfcc
from training.augment.sources import CLIP_VECTOR_WIDTH, FRAME_VECTOR_WIDTH, TAG_COUNT

WIDTH = 192
# The two sets of last layers share no weights, so that fine-tuning one leaves the other as it is.
SPEECH_LAYERS = ("attention", "pooled_features", "emotion", "distress")
SOUND_LAYERS = ("sound_class", "activity")


@keras.saving.register_keras_serializable("tonewatch")
class FusedBatchNorm(layers.BatchNormalization):  # type: ignore[misc]
    """Keras's layer, on TensorFlow's single operator, which trains much faster on a CPU."""

    def call(self, inputs: Any, training: bool | None = None, mask: None = None) -> Any:
        if not training or keras.backend.backend() != "tensorflow":
            return super().call(inputs, training=training)
        import tensorflow as tf

        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            inputs, self.gamma.value, self.beta.value, epsilon=self.epsilon
        )
        for moving, value in (self.moving_mean, mean), (self.moving_variance, variance):
            moving.assign(self.momentum * moving + (1 - self.momentum) * value)
        return outputs


def build_network(mfcc: Mfcc) -> keras.Model:
    """Return the trainable whole. Its layers `trunk` and `head` are what is exported."""
    trunk, head = _build_trunk(mfcc), _build_head()
    rows = keras.Input(trunk.input_shape[1:], name="mfcc")
    energy = keras.Input((None, FRAMES_PER_STEP), name="energy")
    emotion, distress, sound_class, activity, pooled, hops = head([trunk(rows), energy])
    frame_vectors = layers.Dense(STEPS_PER_HOP * FRAME_VECTOR_WIDTH, name="frame_vectors")(hops)
    outputs = [
        emotion,
        distress,
        sound_class,
        layers.Reshape((-1, len(ACTIVITIES)))(activity),
        # The rest serve only to match the teachers.
        layers.Dense(CLIP_VECTOR_WIDTH, name="clip_vector")(pooled),
        layers.Reshape((-1, FRAME_VECTOR_WIDTH))(frame_vectors),
        layers.Dense(TAG_COUNT, name="tags", bias_initializer=keras.initializers.Constant(-4))(
            hops
        ),
    ]
    return keras.Model([rows, energy], outputs)


def load_network(path: Path) -> keras.Model:
    network = keras.models.load_model(path)
    network.trainable = True
    network.get_layer("trunk").get_layer("spectrum").trainable = False
    return network


def freeze_other_layers(network: keras.Model, trainable_names: Collection[str]) -> None:
    """A frozen model would hide its layers from the optimizer, so only leaves are set."""
    for layer in network.layers:
        if isinstance(layer, keras.Model):
            freeze_other_layers(layer, trainable_names)
        else:
            layer.trainable = layer.name in trainable_names


def _build_trunk(mfcc: Mfcc) -> keras.Model:
    band_count, coefficient_count = mfcc.dct.shape
    rows = keras.Input((None, coefficient_count + 1))
    # A fixed inverse DCT gives the convolutions a spectrum, with the change in energy beside it.
    # The one blank band makes the strides come out even.
    kernel = np.zeros((coefficient_count + 1, band_count + 1, 2), np.float32)
    kernel[:-1, 1:, 0] = mfcc.dct.T / mfcc.scales[:-1, None] / 15
    kernel[-1, :, 1] = 2
    bias = np.zeros((band_count + 1, 2), np.float32)
    bias[1:, 0] = 2.3
    spectrum = layers.Dense(bias.size, trainable=False, name="spectrum")
    x = layers.Reshape((-1, band_count + 1, 2))(spectrum(rows))
    spectrum.set_weights([kernel.reshape(len(kernel), -1), bias.ravel()])
    # No padding in time: an output is then the same wherever the stream was cut.
    x = _convolve(x, 24, (5, 5), (2, 2))
    x = _convolve(x, 64, (3, 3), (1, 2))
    x = _convolve(x, 96, (3, 3), (2, 2))
    x = _convolve(x, 128, (3, 3), (1, 1))
    x = _convolve(x, WIDTH, (2, x.shape[2]), (2, 1))
    return keras.Model(rows, layers.Reshape((-1, WIDTH))(x), name="trunk")


def _build_head() -> keras.Model:
    steps, energy = keras.Input((None, WIDTH)), keras.Input((None, FRAMES_PER_STEP))
    x = layers.Reshape((-1, 1, WIDTH))(steps + layers.Dense(WIDTH)(energy))
    x = _convolve(layers.Dropout(0.1)(x), WIDTH, (3, 1), (STEPS_PER_HOP, 1))  # A row for each hop.
    for size in 3, 4:  # Causal, so that every hop of a window can be trained as its last.
        past = layers.ZeroPadding2D(((size - 1, 0), (0, 0)))(layers.Dropout(0.1)(x))
        x = x + _convolve(past, WIDTH, (size, 1), (1, 1))
    x = layers.Reshape((-1, WIDTH))(x)
    attention = layers.Dense(1, activation="sigmoid", name="attention")(x)
    features = layers.Dense(WIDTH, activation="relu", name="pooled_features")(x)
    pooled = layers.Concatenate()(
        [ops.mean(features * attention, axis=1) * 2, ops.max(features, axis=1)]
    )
    speech, sound = layers.Dropout(0.2)(pooled), layers.Dense(96, activation="relu")(x)
    outputs = [
        layers.Dense(len(EMOTIONS), name="emotion")(speech),
        layers.Dense(2, name="distress")(speech),
        layers.Dense(len(SOUND_CLASSES), name="sound_class")(sound),
        layers.Dense(STEPS_PER_HOP * len(ACTIVITIES), name="activity")(sound),
    ]
    return keras.Model([steps, energy], [*outputs, pooled, x], name="head")


def _convolve(
    x: keras.KerasTensor, channel_count: int, size: tuple[int, int], strides: tuple[int, int]
) -> keras.KerasTensor:
    x = layers.Conv2D(channel_count, size, strides, use_bias=False)(x)
    return layers.ReLU()(FusedBatchNorm(momentum=0.97)(x))
