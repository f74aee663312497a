"""Scores a model through the real analyzer, one summary a clip."""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from tqdm import tqdm

from streamer.analysis import Estimate, Model, Summary
from streamer.analysis.labels import DISTRESS_EMOTIONS, EMOTIONS
from streamer.arrays import FloatArray
from training.augment.spectral_envelopes import make_whisper
from training.data.clips import Clip
from training.scoring import clip_trials, metrics
from training.scoring.alerts import find_alerts, score_alerts
from training.scoring.clip_trials import ClipEstimates, select_kinds
from training.scoring.learnt_voice import run_learnt_voice_trials
from training.scoring.metrics import to_percent
from training.simulation.scene import analyze_samples, run_scenes
from training.simulation.stage import Stage
from training.simulation.suite import generate_scenes

# EMO-DB is commonly scored on these four.
CLASSES = {"emodb": ("neutral", "happy", "sad", "angry")}
AGES = {"under 30": range(30), "30 to 49": range(30, 50), "50 and over": range(50, 150)}


def evaluate_clips(model: Model, audio: Mapping[Clip, FloatArray], split: str) -> dict[str, Any]:
    """Return every figure that single clips allow."""
    clips = select_kinds(audio, "speech", "talk", "wordless", "cough", "none")
    by_clip = {
        clip: analyze_samples(model, audio[clip]) for clip in tqdm(clips, "clips", unit="clip")
    }
    acted = select_kinds(audio, "speech")
    alterations = clip_trials.make_alterations(audio, split)
    results: dict[str, Any] = {"model": model.digest, "split": split, "corpora": {}}
    for corpus, members in group_by_corpus(acted).items():
        scores = results["corpora"][corpus] = _score_corpus(model, members, by_clip)
        scores["conditions"] = {
            name: compute_corpus_uar(
                members, {clip: analyze_samples(model, alter(audio[clip])) for clip in members}
            )
            for name, alter in tqdm(alterations.items(), corpus, unit="condition")
        }
    results["false_voice"] = {
        group: to_percent(
            np.mean([e.sound != "none" for s in recordings for e in analyze_samples(model, s)])
        )
        for group, recordings in clip_trials.make_non_voice_trials(audio, split).items()
    }
    results["voice_heard"] = _score_voice_detection(model, audio, acted, by_clip)
    results["talk_says"] = _score_talk(by_clip)
    return results | score_wordless(by_clip) | score_coughs(by_clip)


def evaluate_alerts(model: Model, stage: Stage, trained_corpora: Collection[str]) -> dict[str, Any]:
    """Return the share of scenes that alert, for every row that the stage's clips allow."""
    trials = chain(
        run_scenes(model, generate_scenes(stage, trained_corpora)),
        run_learnt_voice_trials(model, stage, trained_corpora),
    )
    progress = tqdm(trials, "scenes", unit="scene", mininterval=2)
    return score_alerts(find_alerts(trial, model.decision) for trial in progress)


def _score_talk(by_clip: ClipEstimates) -> dict[str, float]:
    """Return which emotions the speech estimates of ordinary talk name."""
    named = [
        e.emotion for c in select_kinds(by_clip, "talk") for e in by_clip[c] if e.sound == "speech"
    ]
    groups = {"neutral or calm": ("neutral", "calm"), "distress": DISTRESS_EMOTIONS}
    return {
        name: to_percent(np.mean([emotion in emotions for emotion in named]))
        for name, emotions in groups.items()
        if named
    }


def score_wordless(by_clip: ClipEstimates) -> dict[str, float]:
    """Score people's own sounds, but for those that may be distress or not. A miss scores 0."""
    clips = [
        clip for clip in select_kinds(by_clip, "wordless") if clip.speaker and clip.distress != 0.5
    ]
    if len({clip.distress for clip in clips}) < 2:
        return {}
    distress = [Summary(by_clip[clip]).distress or 0 for clip in clips]
    return {"wordless_auc": round(roc_auc_score([c.distress for c in clips], distress), 3)}


def score_coughs(by_clip: ClipEstimates) -> dict[str, float]:
    """Return the share of coughs that score above 99% of the noises and wordless voices."""
    coughs, others = (
        [
            max(estimate.cough for estimate in by_clip[clip])
            for clip in select_kinds(by_clip, *kinds)
        ]
        for kinds in (["cough"], ["none", "wordless"])
    )
    if not coughs or not others:
        return {}
    threshold = np.quantile(others, 0.99)
    return {"coughs_found": to_percent(np.mean(coughs > threshold))}


def group_by_corpus(clips: Sequence[Clip]) -> dict[str, list[Clip]]:
    return {
        corpus: [
            c for c in clips if c.corpus == corpus and c.label in CLASSES.get(corpus, EMOTIONS)
        ]
        for corpus in sorted({clip.corpus for clip in clips})
    }


def compute_corpus_uar(clips: Sequence[Clip], by_clip: ClipEstimates) -> float:
    return metrics.compute_uar(*_predict_labels(clips, by_clip)[:2])


def _predict_labels(
    clips: Sequence[Clip], by_clip: ClipEstimates
) -> tuple[FloatArray, FloatArray, list[str]]:
    truth = [clip.label for clip in clips]
    classes = [name for name in EMOTIONS if name in truth]
    means = (Summary(by_clip[clip]).probabilities for clip in clips)
    predictions = [
        metrics.choose_class((mean and list(mean.values())) or None, classes) for mean in means
    ]
    return np.array(truth), np.array(predictions), classes


def _score_corpus(model: Model, clips: Sequence[Clip], by_clip: ClipEstimates) -> dict[str, Any]:
    truth, predictions, classes = _predict_labels(clips, by_clip)
    speakers = np.array([clip.speaker for clip in clips])
    groups = {name: [c.sex == sex for c in clips] for name, sex in (("women", "f"), ("men", "m"))}
    groups |= {name: [c.age in ages for c in clips] for name, ages in AGES.items()}
    scores = metrics.compute_class_report(truth, predictions, classes) | {
        "interval": metrics.compute_uar_interval(truth, predictions, speakers),
        "clips": len(clips),
        "speakers": len(set(speakers)),
        "groups": {
            name: {
                "uar": metrics.compute_uar(truth[rows], predictions[rows]),
                "speakers": len(set(speakers[rows])),
            }
            for name, rows in groups.items()
            if any(rows)
        },
    }
    confidence, hits = clip_trials.find_top_choices(
        *clip_trials.collect_speech_rows(by_clip, clips)
    )
    if (named := confidence >= model.calibration.min_confidence).any():
        scores["named"] = to_percent(named.mean())
        scores["named_right"] = to_percent(hits[named].mean())
        scores["calibration_error"] = metrics.compute_calibration_error(confidence, hits)
    return scores


def _score_voice_detection(
    model: Model, audio: Mapping[Clip, FloatArray], acted: Sequence[Clip], by_clip: ClipEstimates
) -> dict[str, float]:
    """Return the share of the hardest clips in which the gate finds a voice."""
    rng = np.random.default_rng(0)
    sad = [audio[clip] for clip in acted if clip.label == "sad"]
    loud = [audio[clip] for clip in acted if clip.label in ("angry", "fearful")][::3]
    groups: dict[str, list[Sequence[Estimate]]] = {
        "sad speech at -30 dB": [analyze_samples(model, np.rint(s * 1036) / 32768) for s in sad],
        "whispered speech": [
            analyze_samples(model, make_whisper(rng, audio[c]) * 0.01) for c in acted[::8]
        ],
        "overdriven shouting": [
            analyze_samples(model, np.clip(s * 5 / np.abs(s).max(), -1, 1)) for s in loud
        ],
        "wordless distress": [
            estimates
            for clip, estimates in by_clip.items()
            if clip.kind == "wordless" and clip.distress == 1 and clip.label != "scream"
        ],
        "screams": [estimates for clip, estimates in by_clip.items() if clip.label == "scream"],
    }
    return {
        name: to_percent(np.mean([Summary(estimates).voice_seconds > 0 for estimates in trials]))
        for name, trials in groups.items()
        if trials
    }
