"""The lower layers of Whisper's encoder, frozen, on clips that are padded to less than 30 s."""

import json
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import keras
import librosa
import numpy as np
from huggingface_hub import hf_hub_download
from keras import ops
from safetensors import safe_open

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray

type Tensor = Any
_POSITIONS_PER_STEP = 4  # Whisper gives a vector every 20 ms; their mean over 80 ms is kept.
_STEP_SAMPLES = 320 * _POSITIONS_PER_STEP
_PADDED_STEPS = np.array([20, 32, 48, 72, 110, 200, 375])  # Few shapes, so few compilations.
_BATCH_STEPS = 400
_PREFIX = "model.encoder."


class WhisperEncoder(keras.Model):  # type: ignore[misc]
    def __init__(self, repository: str) -> None:
        super().__init__(name="whisper")
        config = json.loads(Path(hf_hub_download(repository, "config.json")).read_text())
        self._head_count = config["encoder_attention_heads"]
        depth = round(config["encoder_layers"] * 2 / 3)  # Higher layers encode words, not tone.
        self._blocks = [f"layers.{index}." for index in range(depth)]
        self._mel = librosa.filters.mel(sr=SAMPLE_RATE, n_fft=400, n_mels=config["num_mel_bins"]).T
        prefixes = tuple(_PREFIX + name for name in ("conv", "embed", *self._blocks))
        with safe_open(hf_hub_download(repository, "model.safetensors"), "np") as file:
            self._parameters = {
                key.removeprefix(_PREFIX): keras.Variable(
                    file.get_tensor(key).T.astype(np.float32), trainable=False
                )
                for key in file.keys()  # noqa: SIM118
                if key.startswith(prefixes)
            }
        self.built = True

    def encode(self, recordings: Sequence[FloatArray]) -> list[tuple[FloatArray, FloatArray]]:
        """Return each recording's mean of the last two layers, and the last layer by 80 ms step."""
        step_counts = np.minimum(
            [-(-len(r) // _STEP_SAMPLES) for r in recordings], _PADDED_STEPS[-1]
        )
        lengths = _PADDED_STEPS[np.searchsorted(_PADDED_STEPS, step_counts)]
        results = {}
        for length in np.unique(lengths):
            batch_size = _BATCH_STEPS // length
            for indices in batched(
                np.flatnonzero(lengths == length).tolist(), batch_size, strict=False
            ):
                batch = np.zeros((batch_size, length * _STEP_SAMPLES), np.float32)
                for row, index in zip(batch, indices, strict=False):
                    samples = recordings[index][: len(row)]
                    row[: len(samples)] = samples * (0.5 / (np.abs(samples).max() + 1e-9))
                for index, output in zip(indices, self.predict_on_batch(batch), strict=False):
                    steps = output[: step_counts[index]]
                    results[index] = steps.mean(axis=0).ravel(), steps[:, -1].astype(np.float16)
        return [results[index] for index in range(len(recordings))]

    def call(self, samples: Tensor) -> Tensor:
        real, imaginary = ops.stft(samples, 400, 160, 400)
        level = ops.log10(ops.maximum((real**2 + imaginary**2)[:, :-1] @ self._mel, 1e-10))
        x = ops.maximum(level, ops.max(level, axis=(1, 2), keepdims=True) - 8) / 4 + 1
        for name, stride in ("conv1", 1), ("conv2", 2):
            x = ops.conv(
                ops.pad(x, [[0, 0], [1, 1], [0, 0]]), self._parameters[f"{name}.weight"], stride
            )
            x = ops.gelu(x + self._parameters[f"{name}.bias"], approximate=False)
        count, length, width = ops.shape(x)
        x += ops.transpose(self._parameters["embed_positions.weight"])[:length]
        outputs = []
        for block in self._blocks:
            x += self._attend(
                self._normalize(x, f"{block}self_attn_layer_norm"), f"{block}self_attn"
            )
            hidden = self._project(self._normalize(x, f"{block}final_layer_norm"), f"{block}fc1")
            x += self._project(ops.gelu(hidden, approximate=False), f"{block}fc2")
            outputs.append(ops.reshape(x, (count, -1, _POSITIONS_PER_STEP, width)))
        return ops.mean(ops.stack(outputs[-2:], axis=3), axis=2)

    def _attend(self, x: Tensor, name: str) -> Tensor:
        count, length, width = ops.shape(x)
        shape = count, length, self._head_count, width // self._head_count
        query, key, value = (
            ops.reshape(self._project(x, f"{name}.{n}_proj"), shape) for n in "qkv"
        )
        scores = ops.einsum("bqhd,bkhd->bhqk", query, key) * shape[-1] ** -0.5
        mixed = ops.einsum("bhqk,bkhd->bqhd", ops.softmax(scores), value)
        return self._project(ops.reshape(mixed, (count, length, width)), f"{name}.out_proj")

    def _project(self, x: Tensor, name: str) -> Tensor:
        product = ops.matmul(x, self._parameters[f"{name}.weight"])
        return product + self._parameters.get(f"{name}.bias", 0.0)

    def _normalize(self, x: Tensor, name: str) -> Tensor:
        gain, bias = (self._parameters[f"{name}.{part}"] for part in ("weight", "bias"))
        return ops.layer_normalization(x, gain, bias, epsilon=1e-5)
