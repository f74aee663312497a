"""The targets of a batch of windows, from the tracks that were mixed into them.

The class and the activity are sets: the network is right if it names any member. A set of all
members trains nothing, and neither does a target of zeros.
"""

from collections.abc import Sequence

import numpy as np

from streamer.analysis.labels import ACTIVITIES, DISTRESS_EMOTIONS, EMOTIONS, SOUND_CLASSES
from streamer.analysis.mfcc import CONTEXT_FRAMES, FRAMES_PER_STEP, HOP_FRAMES, PAST_HOPS
from streamer.arrays import FloatArray
from training.augment.bank import SourceBank
from training.augment.placement import FRAME_COUNT, Track
from training.augment.sources import FRAMES_PER_TAG_ROW, FRAMES_PER_VECTOR

# The head has an output for each hop. That gives the activity of two steps, one step late.
_HOP_ENDS = FRAME_COUNT - HOP_FRAMES * np.arange(PAST_HOPS)[::-1]
_STEP_ENDS = CONTEXT_FRAMES + FRAMES_PER_STEP * np.arange(1, 2 * PAST_HOPS + 1)
_CLASS_SPAN_FRAMES, _AMBIGUOUS_SPAN_FRAMES, _MIN_CLASS_FRAMES = 40, 56, 6
_VOICE_PRIORITY = 4
_MIN_EMOTION_FRAMES = 30  # Less speech than this gets a lower weight.
_TALK_EMOTION_WEIGHT, _WHISPER_WEIGHT = 0.35, 0.2
_IS_DISTRESS = np.isin(EMOTIONS, DISTRESS_EMOTIONS)


def compute_targets(
    bank: SourceBank, foreground: Sequence[Track], background: Track
) -> dict[str, FloatArray]:
    sources = np.stack([track.sources for track in foreground], axis=1)
    rows = np.stack([track.rows for track in foreground], axis=1)
    renderings = np.stack([track.renderings for track in foreground], axis=1)
    # (windows, tracks, frames + 1): how many active frames precede each frame.
    totals = np.pad(bank.active[rows].cumsum(axis=-1, dtype=np.int16), ((0, 0), (0, 0), (1, 0)))
    has_background = background.rows[:, :1] > 0
    other_classes = bank.classes[background.sources] & has_background
    other_classes[:, SOUND_CLASSES.index("other")] = True
    other_activities = bank.activities[background.sources] & has_background
    other_activities[:, ACTIVITIES.index("background")] = True
    return {
        "sound_class": _compute_classes(bank, sources, totals, other_classes),
        "activity": _compute_activities(bank, sources, totals, other_activities),
        **_compute_speech_targets(bank, sources, renderings, totals[..., -1]),
        **_gather_teacher_rows(bank, sources, renderings, rows),
    }


def _count_active(totals: FloatArray, ends: FloatArray, span: int) -> FloatArray:
    """Return (windows, ends, tracks): the active frames among the `span` before each end."""
    counts: FloatArray = totals[..., ends] - totals[..., np.maximum(ends - span, 0)]
    return counts.swapaxes(1, 2)


def _compute_classes(
    bank: SourceBank, sources: FloatArray, totals: FloatArray, others: FloatArray
) -> FloatArray:
    """The class is that of the last 0.8 s. A voice has priority, and so has a later sound."""
    counts = _count_active(totals, _HOP_ENDS, _CLASS_SPAN_FRAMES)
    scores = counts + 2 * _count_active(totals, _HOP_ENDS, HOP_FRAMES)
    scores = scores * np.where(bank.is_voice[sources], _VOICE_PRIORITY, 1)[:, None]
    is_dominant = 3 * scores > scores.max(axis=-1, keepdims=True)
    is_clear = (is_dominant & (counts >= _MIN_CLASS_FRAMES)).any(axis=-1, keepdims=True)
    is_nearby = _count_active(totals, _HOP_ENDS, _AMBIGUOUS_SPAN_FRAMES) > 0
    classes = bank.classes[sources]
    sets: FloatArray = np.where(
        is_clear, is_dominant @ classes, is_nearby @ classes | others[:, None]
    )
    return sets


def _compute_activities(
    bank: SourceBank, sources: FloatArray, totals: FloatArray, others: FloatArray
) -> FloatArray:
    counts = _count_active(totals, _STEP_ENDS, FRAMES_PER_STEP)
    is_active, activities = counts >= FRAMES_PER_STEP // 2, bank.activities[sources]
    is_voice = (is_active & bank.is_voice[sources][:, None]).any(axis=-1, keepdims=True)
    possible = (counts > 1) @ activities
    possible = np.where(is_active.any(axis=-1, keepdims=True), possible, possible | others[:, None])
    return np.where(is_voice, np.equal(ACTIVITIES, "voice"), possible)


def _compute_speech_targets(
    bank: SourceBank, sources: FloatArray, renderings: FloatArray, frame_counts: FloatArray
) -> dict[str, FloatArray]:
    """Average over the window's utterances, by their active frames."""
    spoken_counts = frame_counts * bank.is_spoken[sources]
    weights = spoken_counts * np.where(bank.is_whispered[renderings], _WHISPER_WEIGHT, 1)
    weights /= np.maximum(spoken_counts.sum(axis=1, keepdims=True), _MIN_EMOTION_FRAMES)
    emotion = bank.emotion[sources]
    distress = emotion @ np.stack([~_IS_DISTRESS, _IS_DISTRESS], axis=1)
    main_sources = sources[np.arange(len(sources)), spoken_counts.argmax(axis=1)]
    voice_counts = frame_counts * bank.is_voice[sources]
    voice_weights = voice_counts / np.maximum(voice_counts.sum(axis=1, keepdims=True), 20)

    def compute_mean(track_weights: FloatArray, values: FloatArray) -> FloatArray:
        mean: FloatArray = np.einsum("wt,wtv->wv", track_weights, values)
        return mean

    return {
        "emotion": compute_mean(
            weights * np.where(bank.is_talk[sources], _TALK_EMOTION_WEIGHT, 1), emotion
        ),
        "distress": compute_mean(weights * ~bank.is_disgust[sources], distress),
        "corpus_emotions": bank.corpus_emotions[main_sources],
        "clip_vector": compute_mean(voice_weights, bank.clip_vector[sources]),
    }


def _gather_teacher_rows(
    bank: SourceBank, sources: FloatArray, renderings: FloatArray, rows: FloatArray
) -> dict[str, FloatArray]:
    """Return the teachers' outputs for the middle of each step, and for each hop's last second."""

    def locate(frames: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the bank's row, the source, and the frame in its recording, at `frames`."""
        tracks = (rows[..., frames] > 0).argmax(axis=1)
        found = np.take_along_axis(rows[..., frames], tracks[:, None], axis=1)[:, 0]
        rendering = np.take_along_axis(renderings, tracks, axis=1)
        offsets = (found - bank.frames.starts[rendering]) * bank.speed[rendering]
        source = np.take_along_axis(sources, tracks, axis=1)
        return found, source, bank.first_frame[rendering] + offsets.astype(int)

    found, source, frame = locate(_STEP_ENDS - FRAMES_PER_STEP // 2)
    vector_rows = (
        bank.vector_rows.find_rows(source, frame // FRAMES_PER_VECTOR) * bank.active[found]
    )
    found, source, frame = locate(_HOP_ENDS - FRAMES_PER_TAG_ROW)
    tag_rows = bank.tag_rows.find_rows(source, frame // FRAMES_PER_TAG_ROW) * (found > 0)
    return {"frame_vectors": bank.vectors[vector_rows], "tags": bank.tags[tag_rows]}
