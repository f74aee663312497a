"""From the Keras network to the streaming TFLite graph that the analyzer runs."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.lite.python.schema_py_generated import BuiltinOperator
from tensorflow.lite.tools import flatbuffer_utils

from streamer.analysis import mfcc
from streamer.analysis.estimate import Calibration
from streamer.analysis.labels import OUTPUTS
from streamer.analysis.model import FORMAT, LAYOUT, compute_digest
from streamer.arrays import FloatArray
from training.exporting.signatures import add_batch_signatures


def convert_network(network: keras.Model, windows: dict[str, FloatArray] | None = None) -> bytes:
    """Return a fully int8 graph whose ranges fit `windows`, or a float one without them.

    One call takes a hop's rows and the trunk's earlier outputs, and gives the trunk's new
    outputs and the head's logits.
    """
    trunk, head = network.get_layer("trunk"), network.get_layer("head")

    def run_hop(mfcc: tf.Tensor, past: tf.Tensor, energy: tf.Tensor) -> dict[str, tf.Tensor]:
        steps = trunk(mfcc)
        emotion, distress, sound_class, activity, *_ = head([tf.concat([past, steps], 1), energy])
        logits = tf.concat([emotion, distress, sound_class[:, -1], activity[:, -1]], axis=1)
        return {"steps": steps, "logits": logits}

    shapes = {
        "mfcc": (1, mfcc.HOP_ROWS, trunk.input_shape[2]),
        "past": (1, mfcc.PAST_STEPS, trunk.output_shape[2]),
        "energy": (1, mfcc.WINDOW_STEPS, mfcc.FRAMES_PER_STEP),
    }
    archive = keras.export.ExportArchive()
    archive.track(network)
    signature = [tf.TensorSpec(shape, name=name) for name, shape in shapes.items()]
    archive.add_endpoint("serving_default", run_hop, signature)
    with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stdout(io.StringIO()):
        archive.write_out(directory)
        converter = tf.lite.TFLiteConverter.from_saved_model(directory)
        if windows is not None:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: _generate_hops(trunk, windows)
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
            converter.inference_input_type = converter.inference_output_type = tf.int8
        return add_batch_signatures(_allow_any_row_count(converter.convert()))


def _allow_any_row_count(graph: bytes) -> bytes:
    """Let the trunk take any number of rows, so that it can catch up in one call.

    If the converter were told so, it would add operators that work out shapes on every call.
    """
    model = flatbuffer_utils.read_model_from_bytearray(bytearray(graph))
    (subgraph,) = model.subgraphs
    for operator in subgraph.operators:
        kind = model.operatorCodes[operator.opcodeIndex].builtinCode
        if kind == BuiltinOperator.CONCATENATION:  # With the past, and the head begins.
            break
        if kind == BuiltinOperator.RESHAPE:
            buffer = model.buffers[subgraph.tensors[operator.inputs[1]].buffer]
            shape = np.frombuffer(buffer.data, "<i4").copy()
            shape[1] = -1
            buffer.data = shape.view(np.uint8)
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def make_metadata(
    graph: bytes, features: mfcc.Mfcc, calibration: Calibration, **fields: Any
) -> dict[str, Any]:
    """Return the metadata that goes beside a graph."""
    matrices = {
        name: np.asarray(matrix.astype(str), float).tolist()  # The shortest digits of each float32.
        for name, matrix in asdict(features).items()
    }
    return {
        "format": FORMAT,
        **fields,
        "sha256": compute_digest(graph, matrices),
        "calibration": asdict(calibration),
        "layout": LAYOUT,
        "outputs": [{"name": name, "classes": classes} for name, classes in OUTPUTS.items()],
        "mfcc": matrices,
    }


def _generate_hops(
    trunk: keras.Model, windows: dict[str, FloatArray]
) -> Iterator[dict[str, FloatArray]]:
    steps = trunk.predict(windows["mfcc"], verbose=0)
    for rows, past, energy in zip(windows["mfcc"], steps, windows["energy"], strict=True):
        yield {
            "mfcc": rows[None, -mfcc.HOP_ROWS :],
            "past": past[None, : mfcc.PAST_STEPS],
            "energy": energy[None],
        }
