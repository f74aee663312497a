"""Everything that a fit needs, checked before TensorFlow is imported or audio is decoded."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from streamer import SAMPLE_RATE
from streamer.analysis.model import FORMAT
from streamer.arrays import FloatArray
from streamer.errors import TonewatchError
from training.cache import compute_fingerprint, load_audio
from training.data.clips import Clip
from training.data.corpora import find_clips
from training.data.splits import Speakers, assign_splits, collect_speakers, refuse_shared_audio
from training.fitting.recipe import Recipe
from training.fitting.scope import Scope, choose_fine_tuning_scope
from training.run import Run, read_json, write_json

_MIN_CLIP_SECONDS = 0.05


@dataclass(frozen=True)
class Plan:
    run: Run
    start: Run | None  # The run to fine-tune.
    scope: Scope
    recipe: Recipe
    cache_directory: Path
    clips: list[Clip]
    speakers: Speakers
    corpora: list[str]
    earlier_stages: list[dict[str, Any]]
    earlier_curves: list[dict[str, float]]


def plan_fit(
    data: Sequence[Path], run: Run, start: Run | None, recipe: Recipe, cache_directory: Path
) -> Plan:
    for name, value in asdict(recipe).items():
        if isinstance(value, Path) and not value.is_file():
            raise TonewatchError(f"{value}: no such file for --{name.replace('_', '-')}")
    recipe.read_hard_negatives()
    earlier = start.read_record() if start else {"speakers": {}}
    if start:
        start.refuse_old_format()
    clips = assign_splits(find_clips(data), earlier["speakers"], recipe.seed)
    clips = [clip for clip in clips if clip.split != "study" and clip.kind != "other"]
    train = [clip for clip in clips if clip.split == "train" and clip.kind != "broadcast"]
    scope = choose_fine_tuning_scope(train, earlier["corpora"]) if start else Scope()
    for split in "train", "dev":
        if scope.emotions and not any((c.split, c.kind) == (split, "speech") for c in clips):
            raise TonewatchError(f"no speech in the {split} split: two speakers or more are needed")
    settings = [c.split for c in clips], *asdict(recipe).values(), bool(start)
    identity = compute_fingerprint(clips, *settings, FORMAT)
    _refuse_other_run(run, identity)
    paths = [str(path.resolve()) for path in data]
    write_json(
        run.sources, {"data": paths, "cache": str(cache_directory.resolve()), "identity": identity}
    )
    return Plan(
        run,
        start,
        scope,
        recipe,
        cache_directory,
        clips,
        collect_speakers(clips, earlier["speakers"]),
        sorted({clip.corpus for clip in train} | {*earlier.get("corpora", ())}),
        earlier.get("stages", []),
        earlier.get("curves", []),
    )


def load_checked_audio(clips: Sequence[Clip], cache_directory: Path) -> dict[Clip, FloatArray]:
    """Return the audio of train and dev. That of test is only compared with it."""
    audio: dict[Clip, FloatArray] = {}
    for split in "train", "dev", "test":
        audio |= load_audio([clip for clip in clips if clip.split == split], cache_directory)
    refuse_shared_audio(audio)
    audio = {clip: samples for clip, samples in audio.items() if clip.split != "test"}
    for clip, samples in audio.items():
        if clip.kind != "response" and len(samples) < _MIN_CLIP_SECONDS * SAMPLE_RATE:
            raise TonewatchError(
                f"{clip.path}: too short to train on; {_MIN_CLIP_SECONDS} s is the least"
            )
    return audio


def _refuse_other_run(run: Run, identity: str) -> None:
    """Resume only the same run, and overwrite no other."""
    is_same = run.sources.exists() and read_json(run.sources)["identity"] == identity
    if not is_same and (run.checkpoint.exists() or run.float_model.exists()):
        raise TonewatchError(
            f"{run.directory} holds a run with other data or settings; choose another --out"
        )
