"""Single clips for the analyzer, as they are or as a bedside would alter them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import batched

import numpy as np

from streamer import SAMPLE_RATE
from streamer.analysis import Estimate
from streamer.analysis.labels import EMOTIONS
from streamer.arrays import FloatArray
from training.augment.rooms import apply_reverberation
from training.augment.sampling import draw_item
from training.data.clips import Clip
from training.simulation.stage import compute_rms, make_unseen_responses

type ClipEstimates = Mapping[Clip, Sequence[Estimate]]
type Alteration = Callable[[FloatArray], FloatArray]
_GROUP_BY_LABEL = {"cough": "coughs", "snoring": "snoring", "music": "music", "cat": "cats"}


def make_alterations(audio: Mapping[Clip, FloatArray], split: str) -> dict[str, Alteration]:
    """Return the alterations that the split's own sounds allow."""
    rng, responses = np.random.default_rng(0), make_unseen_responses(audio, split)
    noises = [s for c, s in audio.items() if c.kind == "none" and c.corpus in ("background", "esc")]
    slams = [samples for clip, samples in audio.items() if clip.label == "doorslam"]

    def add_room(samples: FloatArray) -> FloatArray:
        wet, noise = apply_reverberation(samples, draw_item(rng, responses)), draw_item(rng, noises)
        noise = np.resize(np.roll(noise, rng.integers(len(noise))), len(wet))
        noisy: FloatArray = wet + noise * (compute_rms(wet) / compute_rms(noise) * 10 ** (-15 / 20))
        return noisy

    def prepend_slam(samples: FloatArray) -> FloatArray:
        slam = draw_item(rng, slams)
        return np.concatenate([slam * (0.9 / np.abs(slam).max()), samples])

    alterations: dict[str, Alteration] = {"at -20 dB": lambda s: np.rint(s * 3276.8) / 32768}
    if noises:
        alterations["in a room"] = add_room
    if slams:
        alterations["after a slam"] = prepend_slam
    return alterations


def make_non_voice_trials(
    audio: Mapping[Clip, FloatArray], split: str
) -> dict[str, list[FloatArray]]:
    """Return each group of sounds that are no voice: clip by clip, and in sequences in rooms."""
    rng, responses = np.random.default_rng(0), make_unseen_responses(audio, split)
    trials = defaultdict(list)
    for clip in select_kinds(audio, "none", "cough"):
        group = "office" if clip.corpus == "office" else _GROUP_BY_LABEL.get(clip.label, "noise")
        trials[group].append(audio[clip])
    for group, recordings in list(trials.items()):
        for sequence in batched(recordings, 5, strict=False):
            parts = [np.pad(s, (int(rng.uniform(0.2, 1.5) * SAMPLE_RATE), 0)) for s in sequence]
            wet = apply_reverberation(np.concatenate(parts), draw_item(rng, responses))
            noise = rng.standard_normal(len(wet)) * compute_rms(wet) * 0.03
            trials[f"{group} in a room"].append(wet + noise)
    return dict(trials)


def collect_speech_rows(
    estimates: ClipEstimates, clips: Sequence[Clip]
) -> tuple[FloatArray, FloatArray]:
    """Return every speech estimate's probabilities, and which emotions would be right for it."""
    corpora_with_calm = {clip.corpus for clip in clips if clip.label == "calm"}
    probabilities, is_right = [], []
    for clip in clips:
        is_plain = clip.label == "neutral" and clip.corpus not in corpora_with_calm
        names = {"neutral", "calm"} if is_plain or clip.kind == "talk" else {clip.label}
        for estimate in estimates[clip]:
            if estimate.probabilities:
                probabilities.append(list(estimate.probabilities.values()))
                is_right.append([name in names for name in EMOTIONS])
    shape = (-1, len(EMOTIONS))
    return np.reshape(probabilities, shape), np.reshape(is_right, shape).astype(bool)


def select_kinds(clips: Iterable[Clip], *kinds: str) -> list[Clip]:
    return [clip for clip in clips if clip.kind in kinds]


def find_top_choices(
    probabilities: FloatArray, is_right: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each row's confidence, and whether its most probable emotion is right."""
    rows = np.arange(len(is_right))
    return probabilities.max(axis=1), is_right[rows, probabilities.argmax(axis=1)]
