"""The options of a fit, which are recorded with its result."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from streamer.errors import TonewatchError
from training.run import read_json


@dataclass(frozen=True)
class Recipe:
    epochs: int = 45
    seed: int = 0
    takes: int = 8  # Renderings of each clip.
    batch_size: int = 64
    teacher: str | None = None  # A Whisper repository on Hugging Face.
    tagger: Path | None = None  # YAMNet, as a TFLite file.
    soundfont: Path | None = None
    hard_negatives: Path | None = None  # The file that `tonewatch-train mine` writes.

    def read_hard_negatives(self) -> set[str]:
        """Return the names of the clips that are drawn more often."""
        if self.hard_negatives is None:
            return set()
        match read_json(self.hard_negatives):
            case {"clips": list(names)}:
                return set(map(str, names))
        raise TonewatchError(f"{self.hard_negatives}: not a list from `tonewatch-train mine`")

    def to_record(self) -> dict[str, Any]:
        """Files appear by name only, as the record is shared with the model."""
        return {
            name: value.name if isinstance(value, Path) else value
            for name, value in asdict(self).items()
        }
