"""Chooses how the network's outputs are read, on dev."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from streamer.analysis import Model
from streamer.analysis.estimate import Calibration
from streamer.analysis.voice import VoiceSample
from streamer.arrays import FloatArray
from training.data.clips import Clip
from training.scoring.clip_trials import (
    ClipEstimates,
    collect_speech_rows,
    find_top_choices,
    make_non_voice_trials,
    select_kinds,
)
from training.simulation.scene import analyze_samples

# Each is a little stricter than what we promise of unseen speakers and sounds.
MAX_FALSE = {"speech": 0.005, "wordless": 0.015}
MIN_PRECISION = 0.78
MIN_COVERAGE = 0.55
MAX_TALK_MISREAD = 0.03


def calibrate_model(
    model: Model, audio: Mapping[Clip, FloatArray], kept: Mapping[str, Any]
) -> Calibration:
    """Calibrate on dev `audio`, but for what a fine-tuned model has `kept` of its start."""
    model.calibration = Calibration()
    model.calibration = Calibration(**(kept or _choose_gate_thresholds(model, audio)))
    if "temperature" in kept:
        return model.calibration

    def analyze_speech() -> ClipEstimates:
        return {
            clip: analyze_samples(model, audio[clip])
            for clip in select_kinds(audio, "speech", "talk")
        }

    model.calibration = replace(model.calibration, temperature=_fit_temperature(analyze_speech()))
    by_clip = analyze_speech()
    return replace(
        model.calibration,
        min_confidence=_choose_min_confidence(by_clip),
        usual_scores=_measure_usual_scores(model.calibration, by_clip),
    )


def _choose_gate_thresholds(model: Model, audio: Mapping[Clip, FloatArray]) -> dict[str, Any]:
    thresholds = dict.fromkeys(MAX_FALSE, 0.5)
    for sounds in make_non_voice_trials(audio, "dev").values():
        estimates = [estimate for sound in sounds for estimate in analyze_samples(model, sound)]
        for kind, share in MAX_FALSE.items():
            voices = [estimate.voice * (estimate.sound == kind) for estimate in estimates]
            thresholds[kind] = max(thresholds[kind], float(np.quantile(voices, 1 - share)))
    # A higher threshold would reject real voices, which is the worse fault.
    return {f"min_{kind}": round(min(value, 0.8), 3) for kind, value in thresholds.items()}


def _fit_temperature(by_clip: ClipEstimates) -> float:
    """Return the median over the corpora, so that one hard corpus does not flatten the others."""
    acted, best = select_kinds(by_clip, "speech"), []
    for corpus in {clip.corpus for clip in acted}:
        probabilities, right = collect_speech_rows(
            by_clip, [clip for clip in acted if clip.corpus == corpus]
        )
        if len(right):
            best.append(_fit_corpus_temperature(np.log(probabilities + 1e-5), right))
    return round(float(np.median(best or [1])), 2)


def _fit_corpus_temperature(logits: FloatArray, right: FloatArray) -> float:
    def compute_loss(temperature: float) -> float:
        hits = special.softmax(logits / temperature, axis=1) * right
        return float(-np.log(hits.sum(axis=1)).mean())

    return min(map(float, np.arange(0.5, 3, 0.02)), key=compute_loss)


def _choose_min_confidence(by_clip: ClipEstimates) -> float:
    """Return the lowest that is precise enough, unless too little would then be named."""
    confidence, hits = find_top_choices(
        *collect_speech_rows(by_clip, select_kinds(by_clip, "speech"))
    )
    talk_confidence, talk_hits = find_top_choices(
        *collect_speech_rows(by_clip, select_kinds(by_clip, "talk"))
    )
    if not len(hits):
        return Calibration.min_confidence
    for threshold in np.arange(0.4, 0.9, 0.01):
        named = confidence >= threshold
        misread = np.sum((talk_confidence >= threshold) & ~talk_hits) / max(len(talk_hits), 1)
        if named.mean() <= MIN_COVERAGE or (
            hits[named].mean() >= MIN_PRECISION and misread <= MAX_TALK_MISREAD
        ):
            break
    return round(float(threshold), 2)


def _measure_usual_scores(calibration: Calibration, by_clip: ClipEstimates) -> tuple[float, ...]:
    sample = VoiceSample(calibration)
    for clip, estimates in by_clip.items():
        if clip.kind == "talk" or clip.label == "neutral":
            for estimate in estimates:
                sample.add(estimate)
    return tuple(round(score, 2) for score in sample.scores) if sample.seconds else ()
