"""The trained study model: one network for each set of modalities that a clip may have."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import keras
import numpy as np
from matplotlib.figure import Figure

from streamer.arrays import FloatArray
from streamer.errors import TonewatchError
from training.studies.learners import StandardizedNetwork
from training.studies.multimodal import MODALITIES, MODEL_FILE, STEP_COUNT
from training.studies.multimodal.embedding import VideoEmbedding
from training.studies.multimodal.network import build_network, concatenate_modalities

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Prediction:
    probabilities: dict[str, float]
    used_modalities: tuple[str, ...]
    attention: FloatArray  # Shape (step, used modality). Sums to 1.
    embedding: VideoEmbedding

    @property
    def label(self) -> str:
        return max(self.probabilities, key=self.probabilities.__getitem__)

    @property
    def missing_modalities(self) -> list[str]:
        return [name for name in MODALITIES if name not in self.embedding.vectors]


@dataclass(frozen=True)
class VideoClassifier:
    classes: list[str]
    models: dict[tuple[str, ...], StandardizedNetwork]

    def select_modalities(self, embedding: VideoEmbedding) -> tuple[str, ...]:
        """Return the largest set of modalities that has a network and that the clip has."""
        candidates = (
            modalities for modalities in self.models if set(modalities) <= set(embedding.vectors)
        )
        return max(candidates, key=len, default=())

    def classify(self, embedding: VideoEmbedding) -> Prediction:
        model = self.models[used_modalities := self.select_modalities(embedding)]
        segment, network = concatenate_modalities(embedding, used_modalities), model.network
        attention = keras.Model(network.input, network.get_layer("attention").output)
        probabilities = dict(
            zip(self.classes, model.predict_probabilities([segment])[0].tolist(), strict=True)
        )
        weights = np.asarray(attention(model.standardize(segment)))[0]
        return Prediction(probabilities, used_modalities, weights, embedding)

    def save(self, run_directory: Path) -> None:
        arrays = {
            f"{'+'.join(modalities)}/{index}": values
            for modalities, model in self.models.items()
            for index, values in enumerate([model.mean, model.std, *model.network.get_weights()])
        }
        temporary_path = run_directory / f"partial-{MODEL_FILE}"
        np.savez(
            temporary_path,
            allow_pickle=False,
            format=FORMAT_VERSION,
            classes=self.classes,
            **arrays,
        )
        temporary_path.replace(run_directory / MODEL_FILE)

    @classmethod
    def load(cls, run_directory: Path) -> Self:
        groups: dict[tuple[str, ...], list[FloatArray]] = {}
        models = {}
        try:
            with np.load(run_directory / MODEL_FILE) as file:
                if file["format"] != FORMAT_VERSION:
                    raise TonewatchError(f"{run_directory / MODEL_FILE}: made by a newer Tonewatch")
                classes = file["classes"].tolist()
                for key in (key for key in file if "/" in key):
                    groups.setdefault(tuple(key.partition("/")[0].split("+")), []).append(file[key])
            for modalities, (mean, std, *weights) in groups.items():
                network = build_network(
                    (STEP_COUNT, len(mean)), len(classes), modalities, attention=True
                )
                network.set_weights(weights)
                models[modalities] = StandardizedNetwork(network, mean, std)
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise TonewatchError(
                f"{run_directory / MODEL_FILE}: damaged; run the study again"
            ) from error
        return cls(classes, models)


def plot_attention(prediction: Prediction, path: Path) -> None:
    figure = Figure((9, 3.2), layout="constrained")
    axes, weights = figure.subplots(), prediction.attention
    extent = 0, prediction.embedding.seconds, len(prediction.used_modalities) - 0.5, -0.5
    image = axes.imshow(
        weights.T * weights.size, aspect="auto", extent=extent, vmin=0, cmap="Blues"
    )
    figure.colorbar(image, label="Weight (1 is even)", pad=0.01)
    axes.set_yticks(range(len(prediction.used_modalities)), prediction.used_modalities)
    axes.set(xlabel="Seconds")
    probability = prediction.probabilities[prediction.label]
    axes.set_title(
        f"Attention behind the answer {prediction.label} ({probability:.0%})", parse_math=False
    )
    figure.savefig(path, dpi=90, format="png")
