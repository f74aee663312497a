"""The command that fits a run's alert rules, on scenes from train and dev."""

import random
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from streamer.analysis import Model
from streamer.analysis.decision import Decision, RuleParameters
from streamer.errors import TonewatchError
from streamer.rules.rule import RULES
from training.cache import load_audio
from training.data.clips import Clip
from training.run import Run, read_json, write_json
from training.simulation.day import generate_day
from training.simulation.harmless_scenes import TELEPHONE_CORPUS, generate_joined_turns
from training.simulation.scene import Scene, run_scenes
from training.simulation.stage import Stage
from training.simulation.suite import generate_scenes
from training.tuning.regression import ObservedTrial, fit_weights, observe_trial
from training.tuning.thresholds import choose_thresholds

_DAY_SECONDS = 24 * 3600
# Talk and snoring mislead most at their onset, with no context yet, so the day gets more onsets.
_ONSET_SECONDS = 20
# The network is overconfident on train, so that gives fewer scenes than dev, and no thresholds.
_DEV_SCENE_COUNT, _TRAIN_SCENE_COUNT, _TRAIN_SPEAKER_SHARE = 40, 12, 0.15
_JOINED_CALL_COUNT = 100  # Dev has too few telephone calls to fit `calling` on.


def tune_rules(run: Run, data: Sequence[Path], cache_directory: Path) -> Decision:
    """Write the fitted decision into the run's metadata, and return it."""
    run.refuse_old_format()
    model, corpora = Model.load(run.int8_model), run.read_record()["corpora"]
    dev = Stage(load_audio(run.find_clips(data, "dev"), cache_directory), "dev")
    train = Stage(
        load_audio(_sample_speakers(run.find_clips(data, "train")), cache_directory), "train"
    )
    decision = fit_decision(*observe_splits(model, train, dev, corpora))
    fields = {name: asdict(parameters) for name, parameters in decision.items()}
    write_json(run.metadata, read_json(run.metadata) | {"decision": fields})
    return decision


def observe_splits(
    model: Model, train: Stage, dev: Stage, corpora: Collection[str]
) -> tuple[list[ObservedTrial], list[ObservedTrial], list[ObservedTrial]]:
    """Return the trials of train's scenes, of dev's scenes, and of dev's day."""

    def observe(name: str, scenes: Iterable[Scene]) -> list[ObservedTrial]:
        trials = run_scenes(model, (scene for scene in scenes if not scene.label.is_visitors_mode))
        return [observe_trial(trial) for trial in tqdm(trials, name, unit="scene", mininterval=2)]

    dev_trials = observe("dev", generate_scenes(dev, corpora, _DEV_SCENE_COUNT))
    if missing := RULES.keys() - {trial.label.rule for trial in dev_trials}:
        raise TonewatchError(
            f"the dev split has no recordings for the rules {', '.join(sorted(missing))}; "
            "tuning needs all the corpora of the shipped model"
        )
    day_trials = observe("day", chain(generate_day(dev), generate_day(dev, _ONSET_SECONDS)))
    train_scenes = chain(
        generate_scenes(train, corpora, _TRAIN_SCENE_COUNT),
        generate_joined_turns(train, _JOINED_CALL_COUNT),
    )
    return observe("train", train_scenes), dev_trials, day_trials


def fit_decision(
    train: Sequence[ObservedTrial], dev: Sequence[ObservedTrial], day: Sequence[ObservedTrial]
) -> Decision:
    parameters = {
        name: RuleParameters(*fit_weights(name, [*train, *dev, *day]), baseline=0, thresholds={})
        for name in RULES
    }
    return choose_thresholds(parameters, dev, day, _DAY_SECONDS)


def _sample_speakers(clips: Sequence[Clip]) -> list[Clip]:
    def is_sampled(clip: Clip) -> bool:
        key = repr(clip.person) if clip.speaker else clip.name
        return clip.corpus == TELEPHONE_CORPUS or random.Random(key).random() < _TRAIN_SPEAKER_SHARE

    return [clip for clip in clips if is_sampled(clip)]
