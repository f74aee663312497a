"""A run's directory: the float model, the int8 model, and the record of how they were made."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from streamer.analysis.model import FORMAT
from streamer.errors import TonewatchError
from streamer.text import read_text
from training.data.clips import Clip
from training.data.corpora import find_clips
from training.data.splits import assign_splits


class Run:
    def __init__(self, path: Path) -> None:
        self.directory = directory = path.parent if path.suffix in (".keras", ".tflite") else path
        self.float_model = directory / "model.keras"
        self.int8_model = directory / "model.tflite"
        self.metadata = directory / "model.json"
        self.record = directory / "training.json"
        self.sources = directory / "sources.json"  # Local paths, so not part of a shared model.
        self.hard_negatives = directory / "hard-negatives.json"
        self.checkpoint = directory / "checkpoint.joblib"

    def read_record(self) -> dict[str, Any]:
        if not self.record.exists():
            raise TonewatchError(
                f"{self.directory}: no finished fit here ({self.record.name} is missing)"
            )
        record: dict[str, Any] = read_json(self.record)
        return record

    def find_clips(
        self, data: Sequence[Path], split: str, default_split: str | None = None
    ) -> list[Clip]:
        """Return the usable clips of `split`, with each known speaker where the fit put them."""
        speakers = self.read_record()["speakers"]
        clips = assign_splits(find_clips(data), speakers, default_split=default_split)
        return [clip for clip in clips if clip.split == split and clip.kind != "other"]

    def read_format(self) -> int:
        """A run that is not quantized yet has no metadata, and is known by its record."""
        if self.metadata.exists():
            return int(read_json(self.metadata)["format"])
        return FORMAT if "stages" in self.read_record() else 2

    def refuse_old_format(self) -> None:
        """The float network of an older format has other layers and outputs."""
        if (version := self.read_format()) < FORMAT:
            raise TonewatchError(
                f"{self.directory} holds a model of format {version}, which still runs but cannot "
                "be trained or quantized again; fine-tune the shipped model on the same recordings"
            )

    def get_locations(self, data: list[Path] | None, cache: Path | None) -> tuple[list[Path], Path]:
        """Return the recordings and the cache: those given, or else those that `fit` used."""
        self.read_record()
        used = read_json(self.sources) if self.sources.exists() else {}
        if not (data := data or [Path(path) for path in used.get("data", ())]):
            raise TonewatchError(f"{self.directory}: say where the recordings are, with --data")
        return data, cache or Path(used.get("cache", "runs/cache"))


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except ValueError as error:
        raise TonewatchError(f"{path}: damaged ({error})") from error


def write_json(path: Path, values: dict[str, Any]) -> None:
    """Write one line a key: readable at the top, compact below."""
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in values.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
