"""The TFLite network and the metadata that travels with it."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from streamer import SAMPLE_RATE
from streamer.analysis import legacy, mfcc
from streamer.analysis.decision import Decision, parse_decision
from streamer.analysis.estimate import Calibration
from streamer.analysis.labels import EMOTIONS, OUTPUTS, get_output_slices
from streamer.analysis.scores import Scores, decode_scores
from streamer.arrays import FloatArray
from streamer.bundled import get_bundled_path
from streamer.errors import TonewatchError

FORMAT = 3
_OUTPUTS_BY_FORMAT = {**legacy.OUTPUTS_BY_FORMAT, FORMAT: OUTPUTS}
_LONG_CALL_HOPS = 5  # One call over the whole window costs about as much as so many hops.
# A model is only of use to code that frames the audio as its training did.
LAYOUT = {
    "sample_rate": SAMPLE_RATE,
    "frame_samples": mfcc.FRAME_SAMPLES,
    "stride_samples": mfcc.STRIDE_SAMPLES,
    "hop_samples": mfcc.HOP_SAMPLES,
    "window_steps": mfcc.WINDOW_STEPS,
    "range_db": mfcc.RANGE_DB,
}


class QuantizedTensor:
    """An input or output of the network, with the scale of its integers."""

    def __init__(self, details: dict[str, Any]) -> None:
        self.index: int = details["index"]
        self.shape: tuple[int, ...] = tuple(details["shape"])
        self._scale, self._zero_point = details["quantization"]

    def encode(self, values: FloatArray) -> FloatArray:
        """Round to int8, saturating. A float network, which training compares with, has scale 0."""
        if not self._scale:
            return values
        steps = np.rint(values * (1 / self._scale) + self._zero_point)
        result: FloatArray = np.minimum(np.maximum(steps, -128), 127).astype(np.int8)
        return result

    def decode(self, values: FloatArray) -> FloatArray:
        result: FloatArray = (values.astype(np.float32) - self._zero_point) * (self._scale or 1)
        return result

    def requantize(self, values: FloatArray, source: QuantizedTensor) -> FloatArray:
        """Return `values` from the tensor `source`, on this tensor's scale."""
        has_same_scale = (self._scale, self._zero_point) == (source._scale, source._zero_point)
        return values if has_same_scale else self.encode(source.decode(values))


class Model:
    """A loaded network. It keeps no stream's state, so one thread's analyzers can share it."""

    def __init__(self, network: bytes, metadata: dict[str, Any]) -> None:
        self._network, self._metadata = network, metadata
        self.name: str = metadata["name"]
        self.digest: str = metadata["sha256"]
        self.calibration = _parse_calibration(**metadata["calibration"])
        self.decision = _read_decision(metadata)
        self.is_legacy: bool = metadata["format"] < FORMAT
        self._decode_scores = legacy.decode_legacy_scores if self.is_legacy else decode_scores
        self._outputs = get_output_slices(_read_outputs(metadata))
        self.mfcc = mfcc.Mfcc(**{k: np.array(v, np.float32) for k, v in metadata["mfcc"].items()})
        self._interpreter = _create_interpreter(network, {})
        signature = self._interpreter.get_signature_runner("serving_default")
        details = signature.get_input_details() | signature.get_output_details()
        del signature  # The interpreter refuses to run while a runner refers to it.
        self._rows, self._past, self._energy, self._steps, self._logits = (
            QuantizedTensor(details[name]) for name in ("mfcc", "past", "energy", "steps", "logits")
        )
        if self._logits.shape[-1] != max(span.stop for span in self._outputs.values()):
            raise ValueError("the network does not have the outputs that are named")
        # Older graphs have only the signature that runs the trunk and the head for one hop.
        self.can_batch = "trunk" in self._interpreter.get_signature_list()
        self._long_interpreter = None
        if self.can_batch:
            interpreter = _create_interpreter(network, {})
            self._run_trunk, self._run_head = map(
                interpreter.get_signature_runner, ("trunk", "head")
            )
        elif metadata["format"] > 1:  # Format 1 fixes the row count of its trunk.
            shapes = {
                self._rows.index: (1, mfcc.CONTEXT_FRAMES + mfcc.PAST_FRAMES, self._rows.shape[2]),
                self._past.index: (1, mfcc.STEPS_PER_HOP, self._past.shape[2]),
            }
            self._long_interpreter = _create_interpreter(network, shapes)
        self._silent_state = self._compute_silent_state()

    @classmethod
    def load(cls, path: str | PathLike[str] | None = None) -> Model:
        """Load a .tflite file, or a directory's model.tflite; by default, the shipped model."""
        file = get_bundled_path("models") if path is None else Path(path)
        file = file / "model.tflite" if file.is_dir() else file
        try:
            network = file.read_bytes()
            metadata = json.loads(file.with_suffix(".json").read_bytes())
            if not _is_compatible(metadata):
                raise TonewatchError(f"{file}: made for other features or another Tonewatch")
            if metadata["sha256"] != compute_digest(network, metadata["mfcc"]):
                raise TonewatchError(f"{file}: damaged, or not the model that its .json describes")
            return cls(network, metadata)
        except OSError as error:
            raise TonewatchError(
                f"cannot load the model {file}: {error.filename}: {error.strerror}"
            ) from error
        except (ValueError, KeyError, TypeError, RuntimeError) as error:
            raise TonewatchError(f"{file}: not a Tonewatch model ({error!r})") from error

    def clone(self) -> Model:
        """Return the same model with interpreters of its own, for another thread."""
        model = Model(self._network, self._metadata)
        model.calibration, model.decision = self.calibration, self.decision
        return model

    def make_initial_state(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the rows, frame energies and trunk outputs that long silence leaves for a hop."""
        rows, energy, past = self._silent_state
        return rows, energy, past.copy()

    def compute_features(
        self, spectra: FloatArray, previous_db: float
    ) -> tuple[FloatArray, FloatArray]:
        """Return the network's input row and the energy of each frame of (hops, frames, bins)."""
        rows, energy = self.mfcc.compute_rows(spectra @ self.mfcc.mel, previous_db)
        return self._rows.encode(rows.reshape(energy.size, -1)), energy.ravel()

    def compute_scores(self, rows: FloatArray, energy_db: FloatArray, past: FloatArray) -> Scores:
        """Score a hop's `rows`, and advance `past` by the hop."""
        self._interpreter.set_tensor(self._energy.index, self.encode_energy(energy_db)[None])
        self._advance(rows, past)
        return self._decode_logits(self._interpreter.get_tensor(self._logits.index))

    def encode_energy(self, energy_db: FloatArray) -> FloatArray:
        """Return the network's input for the frame energies of a window, or of stacked windows."""
        return self._energy.encode(mfcc.normalize_energy(energy_db))

    def compute_steps(self, rows: FloatArray) -> FloatArray:
        """Run the trunk alone, on the rows of any number of hops. This requires `can_batch`."""
        steps: FloatArray = self._run_trunk(mfcc=rows[None])["steps"]
        return steps

    def score_steps(self, steps: FloatArray, energy: FloatArray) -> Scores:
        """Run the head alone, on a window's steps and encoded energy. This requires `can_batch`."""
        return self._decode_logits(self._run_head(steps=steps, energy=energy[None])["logits"])

    def catch_up(self, rows: FloatArray, hop_count: int, past: FloatArray) -> None:
        """Advance `past` by the last `hop_count` hops of `rows`, which must span all of it."""
        if self.can_batch:
            frame_count = min(hop_count * mfcc.HOP_FRAMES, mfcc.PAST_FRAMES)
            steps = self.compute_steps(rows[-mfcc.CONTEXT_FRAMES - frame_count :])
            past[:] = np.concatenate([past, steps], axis=1)[:, -mfcc.PAST_STEPS :]
        elif self._long_interpreter and hop_count > _LONG_CALL_HOPS:
            rows = rows[-mfcc.CONTEXT_FRAMES - mfcc.PAST_FRAMES :]
            past[:] = self._invoke(self._long_interpreter, rows, past[:, : mfcc.STEPS_PER_HOP])
        else:
            for remaining_hops in reversed(range(min(hop_count, mfcc.PAST_HOPS))):
                end = len(rows) - remaining_hops * mfcc.HOP_FRAMES
                self._advance(rows[end - mfcc.HOP_ROWS : end], past)

    def _decode_logits(self, tensor: FloatArray) -> Scores:
        logits = self._logits.decode(tensor[0]).tolist()
        return self._decode_scores({name: logits[span] for name, span in self._outputs.items()})

    def _advance(self, rows: FloatArray, past: FloatArray) -> None:
        steps = self._invoke(self._interpreter, rows, past)
        past[:, : -mfcc.STEPS_PER_HOP] = past[:, mfcc.STEPS_PER_HOP :]
        past[:, -mfcc.STEPS_PER_HOP :] = steps

    def _invoke(self, interpreter: Any, rows: FloatArray, past: FloatArray) -> FloatArray:
        """Run the graph, and return the trunk's outputs for the rows."""
        interpreter.set_tensor(self._rows.index, rows[None])
        interpreter.set_tensor(self._past.index, past)
        interpreter.invoke()
        return self._past.requantize(interpreter.get_tensor(self._steps.index), self._steps)

    def _compute_silent_state(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        frames = mfcc.PAST_ROWS + 1  # The first would show a fall in energy.
        silence = np.zeros((1, mfcc.OVERLAP_SAMPLES + frames * mfcc.STRIDE_SAMPLES), np.float32)
        rows, energy = self.compute_features(mfcc.compute_power_spectra(silence), 0)
        past = self._past.encode(np.zeros(self._past.shape, np.float32))
        self._advance(rows[-mfcc.HOP_ROWS :], past)
        past[:] = past[:, -1:]
        return rows[1:], energy[-mfcc.PAST_FRAMES :], past


def compute_digest(network: bytes, matrices: dict[str, Any]) -> str:
    """Return the checksum that ties a network to its feature matrices."""
    checksum = hashlib.sha256(network)
    for name in sorted(matrices):
        checksum.update(np.array(matrices[name], "<f4").tobytes())
    return checksum.hexdigest()


def _is_compatible(metadata: dict[str, Any]) -> bool:
    """Outputs may come in any order, and those that this version does not use are ignored."""
    required_outputs = _OUTPUTS_BY_FORMAT.get(metadata["format"])
    layout = LAYOUT | legacy.FORMAT_1_CLASSES if metadata["format"] == 1 else LAYOUT
    if required_outputs is None or metadata["layout"] != layout:
        return False
    return required_outputs.items() <= _read_outputs(metadata).items()


def _read_outputs(metadata: dict[str, Any]) -> Mapping[str, tuple[str, ...]]:
    if metadata["format"] == 1:
        return _OUTPUTS_BY_FORMAT[1]
    return {output["name"]: tuple(output["classes"]) for output in metadata["outputs"]}


def _read_decision(metadata: dict[str, Any]) -> Decision:
    """Older formats have none, and get the one that was fitted to their format's released model."""
    if metadata["format"] == FORMAT:
        return parse_decision(metadata["decision"])
    decisions = json.loads((get_bundled_path("models") / "legacy-decisions.json").read_bytes())
    return parse_decision(decisions[str(metadata["format"])])


def _parse_calibration(usual_scores: Sequence[float] = (), **numbers: float) -> Calibration:
    if len(usual_scores) not in (0, len(EMOTIONS)):
        raise ValueError("usual_scores must have a number for each emotion")
    return Calibration(
        **{name: float(number) for name, number in numbers.items()},
        usual_scores=tuple(map(float, usual_scores)),
    )


def _create_interpreter(network: bytes, shapes: Mapping[int, Sequence[int]]) -> Any:
    """`shapes` has those of the inputs, by their index, that are to differ from the file's."""
    from ai_edge_litert.interpreter import Interpreter

    stderr = os.dup(2)
    try:  # The runtime announces its delegate on standard error, and has no switch for that.
        with open(os.devnull, "w") as null_device:
            os.dup2(null_device.fileno(), 2)
        interpreter = Interpreter(model_content=network, num_threads=1)
        for index, shape in shapes.items():
            interpreter.resize_tensor_input(index, shape)
        interpreter.allocate_tensors()
        return interpreter
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
