"""Replays harmless training sounds through the monitor, and lists those that mislead it."""

from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from streamer.analysis import Model
from streamer.analysis.decision import Decision
from streamer.rules import Bout, Detector
from streamer.rules.rule import FITTED_CAUSES
from training.augment.groups import get_group_name
from training.cache import load_audio
from training.data.clips import Clip
from training.run import Run, write_json
from training.simulation.scene import (
    Label,
    Scene,
    Trial,
    draw_condition,
    play_in_condition,
    run_scenes,
)
from training.simulation.stage import Stage

_LEVELS_DB = (-40, -20)
_MAX_SECONDS = 8
_DISTRESS_BOUTS = ("call", "cry", "scream")  # Such a sound would alert if it came again.


def mine_hard_negatives(run: Run, data: Sequence[Path], cache_directory: Path) -> tuple[int, int]:
    """Write the list that `fit --hard-negatives` reads. Return its length, and the clips tried."""
    model = Model.load(run.int8_model)
    clips = [clip for clip in run.find_clips(data, "train") if _is_harmless(clip)]
    stage = Stage(load_audio(clips, cache_directory), "train")

    def make_scene(clip: Clip) -> Scene:
        seconds = min(stage.get_seconds(clip) + 1, _MAX_SECONDS)
        condition = draw_condition(stage)
        return Scene(
            Label(()), play_in_condition(stage, condition, [clip], (0, 0), _LEVELS_DB, seconds, 0.6)
        )

    trials = tqdm(run_scenes(model, map(make_scene, clips)), "mining", len(clips), mininterval=2)
    names = [
        clip.name
        for clip, trial in zip(clips, trials, strict=True)
        if _is_misleading(trial, model.decision, clip.kind == "talk")
    ]
    write_json(run.hard_negatives, {"clips": names})
    return len(names), len(clips)


def _is_harmless(clip: Clip) -> bool:
    if clip.kind == "wordless":
        return clip.distress == 0
    return clip.kind in ("none", "cough", "talk") and get_group_name(clip) != "ambiguous"


def _is_misleading(trial: Trial, decision: Decision, is_talk: bool) -> bool:
    """One word of talk is rightly a call, so talk misleads only if it alerts."""
    detector = Detector(decision, "high")
    results = [
        result for estimate in trial.estimates for result in detector.process_estimate(estimate)
    ]
    return any(
        (result.what in _DISTRESS_BOUTS and not is_talk)
        if isinstance(result, Bout)
        else result.cause in FITTED_CAUSES
        for result in results + detector.flush()
    )
