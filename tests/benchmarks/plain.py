"""The baseline: librosa's MFCC of every whole window, then the thesis CNN in int8.

python plain.py MODEL WAV first|fast|paced
"""

import sys
import time

import librosa
import numpy as np
from ai_edge_litert.interpreter import Interpreter

WINDOW, HOP = 64_000, 5120


def build(path):
    """The weights are untrained: they cost what trained ones do."""
    import keras
    import tensorflow as tf
    from keras import layers

    blocks = [
        layer
        for n in (32, 64)
        for layer in (layers.Conv2D(n, 3, activation="relu"), layers.MaxPool2D())
    ]
    dense = [
        layers.Flatten(),
        layers.Dense(64, activation="relu"),
        layers.Dense(8, activation="softmax"),
    ]
    network = keras.Sequential([keras.Input((40, 126, 1), batch_size=1), *blocks, *dense])
    converter = tf.lite.TFLiteConverter.from_keras_model(network)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [
        [np.random.default_rng(0).normal(0, 50, (1, 40, 126, 1)).astype("f")]
    ]
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    path.write_bytes(converter.convert())


class BaselinePipeline:
    def __init__(self, model):
        self._network = Interpreter(str(model), num_threads=1)
        self._network.allocate_tensors()
        (self._input,) = self._network.get_input_details()
        (self._output,) = self._network.get_output_details()
        self._window = np.zeros(WINDOW, np.float32)

    def feed(self, hop):
        self._window = np.concatenate([self._window[len(hop) :], hop])
        mfcc = librosa.feature.mfcc(y=self._window, sr=16000, n_mfcc=40)
        scale, zero = self._input["quantization"]
        values = np.clip(np.rint(mfcc / scale + zero), -128, 127).astype(np.int8)
        self._network.set_tensor(self._input["index"], values[None, :, :, None])
        self._network.invoke()
        return self._network.get_tensor(self._output["index"])


if __name__ == "__main__":
    import soundfile

    model, file, pace = sys.argv[1:]
    pipeline, deadline = BaselinePipeline(model), None
    for hop in soundfile.blocks(file, HOP, dtype="float32"):
        print(pipeline.feed(hop).argmax(), flush=True)
        if pace == "first":
            break
        if pace == "paced":
            deadline = (deadline or time.monotonic()) + 0.32
            time.sleep(max(deadline - time.monotonic(), 0))
